/* Loading libcaliper costs more than a short process does. So a child whose program's last run was short gets it only
   once it has run for a while. */
#ifndef CALI_PRELOAD_LATE_H
#define CALI_PRELOAD_LATE_H

#include <time.h>

static inline long long nanoseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* From the constructor: returns whether the start has been put off. If not, it may have come already. */
int start_late(char** arguments);

/* Keeps the start from coming until `release_start` gets the result. If that is under way, it waits for it. */
int  hold_start(void);
void release_start(int is_held);

/* The program needs the library now, so the caller is to load it. */
void cancel_start(void);

/* The process ends. If it has no library, this tells cali-run what it has used. */
void note_end(void);

/* The program ends, or runs another. */
void note_if_short(void);

/* Whether the last run of this program has been short, and what to tell the next. */
int  was_short(void);
void remember(int is_short);

/* Whether the program does nothing that the library has to see from the beginning. */
int can_start_late(void);

/* The line for cali-run's log. It is kept up from the constructor on, and from the start of a forked child. */
void note_process(char** arguments);
void note_child(void);
void report_usage(void);

#endif
