/* Does what its arguments say, and fails if the library has left a trace in the process.

     +NAME, -NAME   begins or ends a region           CELL:AMOUNT   adds to a cell of the file $CELLS
     key=VALUE      sets the attribute "key"          rest          sleeps for 30 ms
     thread, fork   runs the rest up to "done" there  start, stop   those of a manager for $MANAGER
     close          closes every descriptor but 0-2   exit          ends the program at once
     team           four threads at once add 1 to cell 0 in each of 50 regions
     kill=PID       ends the test's pmcd
     unshare        makes the library end its threads and start new ones
     late           ends the region "late" in an exit handler, which runs after all others  */
#define _GNU_SOURCE
#include "../stand_ins/cells.h"

#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

static cali_ConfigManager manager;
static int is_late;

static void end_late(void)
{
    if (is_late)
        CALI_MARK_END("late");
}

static int lowest_free_descriptor(void)
{
    const int number = dup(0);
    close(number);
    return number;
}

static void* count_steps(void* nothing)
{
    for (int step = 0; step < 50; step++) {
        CALI_MARK_BEGIN("step");
        __atomic_fetch_add(cells(), 1, __ATOMIC_SEQ_CST);
        CALI_MARK_END("step");
    }
    return nothing;
}

static void* follow(void* argument)
{
    for (char** word = argument; *word && strcmp(*word, "done"); word++) {
        int cell;
        long long amount;
        if (**word == '+') {
            CALI_MARK_BEGIN(*word + 1);
        } else if (**word == '-') {
            CALI_MARK_END(*word + 1);
        } else if (sscanf(*word, "%d:%lld", &cell, &amount) == 2) {
            cells()[cell] += amount;
        } else if (!strncmp(*word, "key=", 4)) {
            cali_set_string_byname("key", *word + 4);
        } else if (!strncmp(*word, "kill=", 5)) {
            kill(atoi(*word + 5), SIGKILL);
        } else if (!strcmp(*word, "rest")) {
            usleep(30000);
        } else if (!strcmp(*word, "team")) {
            pthread_t team[4];
            for (int member = 0; member < 4; member++)
                pthread_create(team + member, NULL, count_steps, NULL);
            for (int member = 0; member < 4; member++)
                pthread_join(team[member], NULL);
        } else if (!strcmp(*word, "start")) {
            cali_ConfigManager_start(&manager);
        } else if (!strcmp(*word, "stop")) {
            cali_ConfigManager_stop(&manager);
        } else if (!strcmp(*word, "close")) {
            closefrom(3);
        } else if (!strcmp(*word, "unshare")) {
            unshare(CLONE_THREAD);
        } else if (!strcmp(*word, "late")) {
            is_late = 1;
        } else if (!strcmp(*word, "exit")) {
            exit(0);
        } else {
            pthread_t thread;
            int status = 0;
            if (!strcmp(*word, "thread"))
                status = pthread_create(&thread, NULL, follow, word + 1) || pthread_join(thread, NULL);
            else if (fork() == 0)
                exit(follow(word + 1) != NULL);
            else
                wait(&status);
            assert(status == 0);
            while (strcmp(*word, "done"))
                word++;
        }
    }
    return NULL;
}

int main(int argc, char** argv)
{
    const int lowest = lowest_free_descriptor();
    struct sigaction before, after;
    (void) argc;
    sigaction(SIGPIPE, NULL, &before);
    atexit(end_late);
    if (getenv("MANAGER")) {
        cali_ConfigManager_new(&manager);
        cali_ConfigManager_add(&manager, getenv("MANAGER"));
    }
    follow(argv + 1);
    sigaction(SIGPIPE, NULL, &after);
    assert(lowest_free_descriptor() == lowest && after.sa_handler == before.sa_handler);
    assert(!getenv("PCP_RUN_DIR") && !ferror(stderr));
    return 0;
}
