/* children SCENARIO: a program without threads or marks, to be the child of a script. It exits with 7 if all was as it
   would be alone. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef FLUSHES
#include <caliper/cali.h>
#endif

#define APART __attribute__((noinline))
#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))
#define REQUIRE(condition) do if (!(condition)) return fprintf(stderr, "not so: %s\n", #condition), 1; while (0)
#define BURN(seconds) for (const double end = used() + seconds; used() < end;) for (int i = 0; i < 300000; i++) sink = sink + i

static volatile long sink;
static volatile sig_atomic_t caught;

static double used(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

APART void first(void) { BURN(0.3); }
APART void second(void) { BURN(0.2); }
APART void brief(void) { BURN(0.035); }

static void count(int number) { caught += number == SIGTERM; }

static int has_library(void)
{
    char line[500];
    int  found = 0;
    FILE* const maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "libcaliper.so") != NULL;
    fclose(maps);
    return found;
}

/* Does what the library's start could get in the way of. */
static int is_undisturbed(int round, int forks)
{
    char name[32];
    const int before = caught, lowest = dup(1);
    REQUIRE(lowest == 3 && !close(lowest) && !close(0) && open("/dev/null", O_RDONLY) == 0);
    snprintf(name, sizeof name, "ROUND_%d", round % 500);
    REQUIRE(!setenv(name, "x", 1) && getenv(name) && (round % 3 || !unsetenv(name)));
    REQUIRE(signal(SIGTERM, count) == SIG_DFL && !raise(SIGTERM) && signal(SIGTERM, SIG_DFL) == count && caught == before + 1);
    if (forks && round % 100 == 0) {
        int status;
        const pid_t child = fork();
        if (!child)
            exit(5);
        REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
    }
    return 0;
}

int main(int argc, char** argv)
{
    SCENARIO("short") REQUIRE(!has_library());
    SCENARIO("first") first();
    SCENARIO("lingers") usleep(1200000), first(), raise(SIGKILL);
    SCENARIO("killed") first(), raise(SIGKILL);
#ifdef FLUSHES
    SCENARIO("clears") cali_begin_region("all"), first(), cali_flush(CALI_FLUSH_CLEAR_BUFFERS), second(), cali_end_region("all");
#endif
    SCENARIO("second") second();
    SCENARIO("execs") first(), execl(argv[0], argv[0], "second", (char*) NULL);
    SCENARIO("forks") {
        if (!fork())
            second(), _exit(0);
        wait(NULL);
    }
    SCENARIO("forks-briefly") {
        usleep(8000);
        if (!fork())
            brief(), _exit(0);
        wait(NULL);
    }
    SCENARIO("busy") {
        for (int round = 1; used() < 0.04; round++)
            REQUIRE(!is_undisturbed(round, 1));
    }
    SCENARIO("busy-child") {
        int status;
        first();
        if (fork())
            return wait(&status), WEXITSTATUS(status);
        for (int round = 1; used() < 0.04; round++)
            REQUIRE(!is_undisturbed(round, 0));
    }
    /* It ends at about the moment at which the library starts. */
    SCENARIO("ends") while (used() < 0.008 + atoi(argv[1]) * 0.0005) sink = sink + 1;
    return 7;
}
