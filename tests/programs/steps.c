/* Does what its arguments say, in turn:
 *
 *   NAME=COUNT   visits a region so often     open:NAME   begins one        sleep:MS, burn:MS   lets time pass
 *   cd:FOLDER    changes the working folder   flush       flushes           wait                prints a line, reads one
 *   kill         SIGKILL for itself           killpg      and for its group
 *   sets:COUNT   sets a text so often
 *   child        the rest is done by a child, for which the parent waits
 */
#define _GNU_SOURCE
#include <caliper/cali.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void burn(long milliseconds) {
    for (const clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *step = strdup(argv[i]), *count = strchr(step, '='), *value = strchr(step, ':');
        if (value) *value++ = 0;
        if (count) {
            *count++ = 0;
            for (long left = atol(count); left > 0; left--) { cali_begin_region(step); cali_end_region(step); }
        } else if (!strcmp(step, "open")) cali_begin_region(value);
        else if (!strcmp(step, "sleep")) usleep(1000 * (unsigned)atoi(value));
        else if (!strcmp(step, "burn")) burn(atol(value));
        else if (!strcmp(step, "sets")) for (int n = atoi(value); n > 0; n--) cali_set_string_byname("side", n % 2 ? "l" : "r");
        else if (!strcmp(step, "flush")) cali_flush(0);
        else if (!strcmp(step, "kill")) raise(SIGKILL);
        else if (!strcmp(step, "killpg")) kill(0, SIGKILL);
        else if (!strcmp(step, "cd")) { if (chdir(value)) return 2; }
        else if (!strcmp(step, "wait")) { puts("ready"); fflush(stdout); while (getchar() > '\n') {} }
        else if (!strcmp(step, "child")) { if (fork()) return wait(NULL) < 0; }
        else return 2;
        free(step);
    }
    return 0;
}
