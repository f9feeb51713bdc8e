/* Part of habits.c: descriptors. */

static void* mark_until_over(void* unused)
{
    while (!is_over) {
        mark("work", 20000);
#ifndef UNMARKED
        cali_flush(CALI_FLUSH_CLEAR_BUFFERS * is(argument, "clear"));
#endif
    }
    return unused;
}

/* Beside a thread that starts the library, marks and flushes. */
static void reopen_input(void)
{
    int number = 0;
    const pthread_t thread = start(mark_until_over);
    for (const double until = now() + 1.2; now() < until && !number;)
        close(0), number = open("/dev/null", O_RDONLY);
    is_over = 1;
    pthread_join(thread, NULL);
    printf("open gave %d\n", number);
}

static void count_descriptors(void)
{
    int count = 0;
    mark("work", 200000);
    for (int number = 0; number < 1024; number++)
        count += fcntl(number, F_GETFD) >= 0;
    printf("%d are open\n", count);
}

static void close_stdout(void)
{
    close(1);
    for (int step = 0; step < 200; step++)
        mark("work", 1000), printf("step %d, which nobody reads\n", step), fflush(stdout);
}

static void close_all(void)
{
    mark("work", 100000);
    for (int number = 0; number < 1024; number++)
        close(number);
    mark("work", 100000);
}

static void use_up_descriptors(void)
{
    mark("work", 1);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 32, 32 });
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    mark("work", 199999);
}

static void forbid_descriptors(void)
{
    struct rlimit limit;
    mark("work", 1);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit) { 0, limit.rlim_max });
    mark("work", 199999);
}

/* Neither call needs the library's files to move. */
static void switch_without_descriptors(void)
{
    use_up_descriptors();
    (void) !seteuid(geteuid()), (void) !unshare(CLONE_NEWUTS);
}

static void close_streams(void)
{
    mark("work", 1);
    fclose(stdout), fclose(stderr);
}

/* Gets both streams' numbers for files of data, after the first mark or "before" it. */
static void reuse_streams(void)
{
    mark("work", !is(argument, "before"));
    fclose(stdout), fclose(stderr);
    dprintf(creat("one.dat", 0644), "1\n"), dprintf(creat("two.dat", 0644), "2\n");
    mark("work", 1);
    END("never begun");
}

static void redirect_first(void)
{
    if (freopen("log.txt", "w", stderr))
        mark("work", 1);
}

static void detach(void)
{
    mark("daemon", 1);
    close(1), close(2);
    while (access("stop", F_OK))
        usleep(10000);
}

static void become_daemon(void)
{
    mark("work", 1);
    if (!fork()) {
        if (is(argument, "exec"))
            execl("/proc/self/exe", "habits", "detach", NULL);
        detach();
    }
}

/* Its flush waits for a reader that never comes. */
static void flush_until_alarm(void)
{
    mark("work", 1);
    alarm(1);
#ifndef UNMARKED
    cali_flush(0);
#endif
}
