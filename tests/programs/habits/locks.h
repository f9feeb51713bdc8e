/* Part of habits.c: locks. */

static volatile int may_go_on;

static void suspend(int number)
{
    (void) number;
    for (sem_post(&answered); !may_go_on;)
        usleep(50);
    sem_post(&answered);
}

static void* mutate(void* unused)
{
    for (long round = 0; !is_over; round++)
        mark_numbered("task", round % (is(argument, "few") ? 3 : 200000));
    return unused;
}

/* As a garbage collector does. */
static void stop_the_world(void)
{
    sem_init(&answered, 0, 0);
    signal(SIGUSR1, suspend);
    const pthread_t thread = start(mutate);
    for (int round = 0; round < 200; round++) {
        usleep(100);
        may_go_on = 0, pthread_kill(thread, SIGUSR1), sem_wait(&answered);
        mark_numbered("collection", round);
        if (round % 10 == 0 && !fork())
            _exit(0);
        may_go_on = 1, sem_wait(&answered);
    }
    is_over = 1;
    pthread_join(thread, NULL);
}

static sigjmp_buf landing;
static void jump(int number) { siglongjmp(landing, number); }

__attribute__((noinline)) static void at_depth(int depth, void (*step)(void))
{
    volatile char frame[4096];
    frame[0] = 0;
    depth ? at_depth(depth - 1, step) : step();
    (void) frame[0];
}

static void attempt(void)
{
    for (long round = 0;; round++)
        is(argument, "new") ? mark_numbered("attempt", round) : mark("attempt", 1000);
}

static void work(void) { mark("work", 10); }

/* Leaves marks by a jump 100 times, and works after each: further up the stack or further down. */
static void time_out(void)
{
    static volatile int round;
    mark("start", 1);
    signal(SIGALRM, jump);
    if (sigsetjmp(landing, 1))
        at_depth(round % 2 * 8, work);
    if (round++ < 100)
        ualarm(300, 0), at_depth(4, attempt);
}

static void* time_out_and_wait(void* unused)
{
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    mark("work", 1000), mark("attempt", 1);
    signal(SIGALRM, jump);
    if (!sigsetjmp(landing, 1))
        ualarm(2000, 0), attempt();
    sem_post(&answered);
    pause();
    return unused;
}

/* The thread that jumps never marks again, and another ends the program. */
static void time_out_on_thread(void)
{
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    sem_init(&answered, 0, 0);
    start(time_out_and_wait);
    sem_wait(&answered);
}
