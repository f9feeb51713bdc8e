/* Part of habits.c: stacks. */

enum { SMALL = 16 << 10 };

/* The first marks, a wrong one, a manager's whole life, and then a way to leave. */
static void work_and_leave(void)
{
    mark("work", 3);
#ifndef UNMARKED
    END("never begun");
    cali_set_global_string_byname("global", "value");
    cali_ConfigManager manager;
    cali_ConfigManager_new(&manager);
    cali_ConfigManager_add(&manager, "runtime-report(output=stdout),spot(output=own.cali)");
    cali_ConfigManager_start(&manager);
    mark("managed", 1);
    cali_ConfigManager_flush(&manager);
    cali_ConfigManager_delete(&manager);
#endif
    if (is(argument, "_exit"))
        _exit(0);
    if (is(argument, "exec"))
        execl("/bin/true", "true", NULL);
    if (is(argument, "fork") && !fork())
        mark("child", 1);
    wait(NULL);
    exit(0);
}

static void* work_on_thread(void* unused) { return work_and_leave(), unused; }
static void work_in_handler(int number) { (void) number, work_and_leave(); }

/* With a page below it that cannot be used. */
static stack_t small_stack(void)
{
    char* const memory = mmap(NULL, SMALL + 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + 65536, SMALL, PROT_READ | PROT_WRITE);
    return (stack_t) { .ss_sp = memory + 65536, .ss_size = SMALL };
}

static void small_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL);
    if (!pthread_create(&thread, &attributes, work_on_thread, NULL))
        pthread_join(thread, NULL);
    exit(1);
}

static void small_fiber(void)
{
    static ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = small_stack();
    makecontext(&fiber, work_and_leave, 0);
    setcontext(&fiber);
}

static void small_signal_stack(void)
{
    const stack_t stack = small_stack();
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction) { .sa_handler = work_in_handler, .sa_flags = SA_ONSTACK }, NULL);
    raise(SIGUSR1);
}

static void small_default_stacks(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL);
    pthread_setattr_default_np(&attributes);
    work_and_leave();
}
