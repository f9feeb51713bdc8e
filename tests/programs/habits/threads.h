/* Part of habits.c: threads. */

/* As setpriv does it. */
static void drop_privileges(void)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct sets[2];
    mark("work", 100000);
    prctl(PR_SET_KEEPCAPS, 1);
    printf("setresuid gave %d\n", setresuid(65534, 65534, 65534));
    syscall(SYS_capget, &header, sets);
    sets[0].effective = sets[0].permitted;
    syscall(SYS_capset, &header, sets);
    printf("setgroups gave %d\n", setgroups(0, NULL));
    printf("setgid gave %d\n", setgid(65534));
    memset(sets, 0, sizeof sets);
    syscall(SYS_capset, &header, sets);
    printf("setuid gave %d\n", setuid(0)), fflush(stdout);
    mark("work", 100000);
    raise(SIGTERM);
}

/* Each call finds the library's threads with other rights than its own, until a signal ends it. */
static void switch_users(void)
{
    timer_t timer;
    mark("work", 200000);
    const int number = is(argument, "kill") ? SIGKILL : SIGTERM;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent) { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number }, &timer);
    timer_settime(timer, 0, &(struct itimerspec) { .it_value = { number == SIGKILL, 50000000 } }, NULL);
    for (int keeps = 1;; keeps = !keeps)
        prctl(PR_SET_KEEPCAPS, keeps), (void) !seteuid(geteuid());
}

/* After the first backup. */
static void give_up_rights(void)
{
    mark("work", 1);
    usleep(700000);
    (void) !setuid(65534);
    mark("work", 1);
}

static void enter_namespace(void)
{
    mark("work", 100000);
    printf("unshare gave %d\n", unshare(CLONE_NEWUSER)), fflush(stdout);
    mark("work", 100000);
    raise(SIGTERM);
}

static void* allocate_and_write(void* unused)
{
    static void* blocks[4096];
    for (long round = 0; !is_over; round++) {
        free(blocks[round % 4096]), blocks[round % 4096] = malloc(round % 512);
        mark_numbered("task", round % 50000);
    }
    return unused;
}

static void fork_without_handlers(void)
{
    int failures = 0;
    mark("work", 1);
    const pthread_t thread = start(allocate_and_write);
    for (int round = 0; round < 100; round++) {
        const pid_t child = syscall(SYS_fork);
        if (!child) {
            if (is(argument, "marks"))
                mark_numbered("child", round);
            _exit(write(open("/dev/null", O_WRONLY), "x", 1) != 1);
        }
        failures += status_of(child) != 0;
    }
    is_over = 1;
    pthread_join(thread, NULL);
    printf("%d failed\n", failures);
}

static int hold_loader(struct dl_phdr_info* object, size_t size, void* unused)
{
    (void) object, (void) size, (void) unused;
    return usleep(300), 1;
}

static void* use_loader(void* unused)
{
    while (!is_over)
        dl_iterate_phdr(hold_loader, NULL), usleep(100);
    return unused;
}

/* The children inherit the dynamic linker's lock. */
static void fork_beside_loader(void)
{
    int failures = 0;
    mark("work", 1);
    const pthread_t thread = start(use_loader);
    for (int round = 0; round < 20; round++) {
        const pid_t child = fork();
        if (!child)
            mark("child", 1), _exit(0);
        failures += status_of(child) != 0;
    }
    is_over = 1;
    pthread_join(thread, NULL);
    printf("%d failed\n", failures);
}

static void in_fork_handler(void)
{
    if (is(argument, "crash"))
        *(volatile int*) 0 = 0;
    if (is(argument, "signal"))
        raise(SIGSEGV);
    mark("handler", 1);
}

/* Its handler runs after the library's, which is registered later. */
static void fork_with_handler(void)
{
    pthread_atfork(in_fork_handler, NULL, NULL);
    mark("work", 1);
    if (!fork())
        _exit(0);
    wait(NULL);
}

static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;
static void take_programs_lock(void) { sem_post(&answered), pthread_mutex_lock(&programs_lock); }
static void* just_fork(void* unused) { return fork(), unused; }

/* It ends with the lock that another thread's fork is waiting for. */
static void end_beside_fork(void)
{
    sem_init(&answered, 0, 0);
    pthread_atfork(take_programs_lock, NULL, NULL);
    mark("work", 1);
    pthread_mutex_lock(&programs_lock);
    start(just_fork);
    sem_wait(&answered);
    if (is(argument, "crash"))
        *(volatile int*) 0 = 0;
    if (is(argument, "signal"))
        raise(SIGSEGV);
    _exit(0);
}
