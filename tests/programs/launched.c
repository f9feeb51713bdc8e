/* launched SCENARIO: a program that is not linked with Caliper. It has one range of ROCTx, if something provides that,
   and exits with 7 if all was as it would be alone. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((weak)) int roctxRangePushA(const char*);
__attribute__((weak)) int roctxRangePop(void);

static volatile sig_atomic_t caught, was_blocked, sender;

static void work(const char* name)
{
    if (roctxRangePushA)
        roctxRangePushA(name), roctxRangePop();
}

static void count(int number, siginfo_t* details, void* context)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    caught += number == details->si_signo && context;
    was_blocked = sigismember(&mask, SIGUSR2), sender = details->si_pid;
}

static void leave(int number)
{
    _exit(number ? 7 : 1);
}

static const char* program;

static void restart(int number __attribute__((unused)))
{
    execl(program, program, "plain", (char*) NULL);
}

static void pass_on(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void handle(int number, int flags)
{
    struct sigaction action = { .sa_sigaction = count, .sa_flags = SA_SIGINFO | flags };
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaction(number, &action, NULL);
}

#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))
#define REQUIRE(condition) do if (!(condition)) return fprintf(stderr, "not so: %s\n", #condition), 1; while (0)

int main(int argc, char** argv)
{
    struct sigaction found;
    work("before");
    SCENARIO("asks") {
        REQUIRE(!sigaction(SIGTERM, NULL, &found) && found.sa_handler == SIG_DFL);
        REQUIRE(signal(SIGINT, leave) == SIG_DFL && signal(SIGINT, SIG_IGN) == leave && !raise(SIGINT));
        handle(SIGTERM, 0);
        REQUIRE(!sigaction(SIGTERM, NULL, &found) && found.sa_sigaction == count && sigismember(&found.sa_mask, SIGUSR2));
        REQUIRE(!raise(SIGTERM) && caught == 1 && was_blocked && sender == getpid());
    }
    SCENARIO("handles-once") {
        handle(SIGTERM, SA_RESETHAND);
        REQUIRE(!raise(SIGTERM) && caught == 1);
        raise(SIGTERM);
    }
    SCENARIO("passes-on") signal(SIGTERM, pass_on), raise(SIGTERM);
    SCENARIO("leaves-on-a-small-stack") {
        sigaltstack(&(stack_t) { .ss_sp = malloc(32 << 10), .ss_size = 32 << 10 }, NULL);
        sigaction(SIGUSR1, &(struct sigaction) { .sa_handler = leave, .sa_flags = SA_ONSTACK }, NULL);
        raise(SIGUSR1);
    }
    SCENARIO("breaks-a-pipe") signal(SIGPIPE, SIG_DFL), raise(SIGPIPE);
    SCENARIO("execs-in-a-handler") {
        program = argv[0], signal(SIGALRM, restart), ualarm(20000, 0);
        for (;;)
            work("busy");
    }
    SCENARIO("waits-for-any") {
        sigset_t all;
        int number;
        for (const clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) {}
        sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL), ualarm(200000, 0);
        for (const clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) {}
        REQUIRE(!sigwait(&all, &number) && number == SIGALRM);
    }
    SCENARIO("quick_exit") quick_exit(7);
    SCENARIO("fails-to-exec") REQUIRE(execlp("no-such-program", "none", (char*) NULL) == -1 && errno == ENOENT);
    SCENARIO("execs") execle(argv[0], argv[0], "plain", (char*) NULL, environ);
    SCENARIO("vforks") {
        if (!vfork())
            execl(argv[0], argv[0], "plain", (char*) NULL), _exit(1);
        wait(NULL);
    }
    SCENARIO("leaves-a-child") if (!fork()) usleep(300000), work("child"), _exit(0);
    SCENARIO("waits") {
        handle(SIGUSR1, 0);
        puts("ready"), fflush(stdout);
        while (getchar() == EOF && errno == EINTR) {}
        printf("caught %d\n", caught);
    }
    work("after");
    return 7;
}
