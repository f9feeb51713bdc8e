/* Runs a function at the top of a stack that ends at an inaccessible page. */
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static void run_on_fiber(void (*function)(void))
{
    const size_t size = 1 << 20;
    char* stack = mmap(NULL, size + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, size, PROT_READ | PROT_WRITE))
        abort();
    ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t) { .ss_sp = stack, .ss_size = size };
    fiber.uc_link = &caller;
    makecontext(&fiber, function, 0);
    swapcontext(&caller, &fiber);
}
