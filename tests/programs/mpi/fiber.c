/* fiber: calls MPI from the top of a stack that ends at an inaccessible page, and prints the sum of the ranks. */
#include <caliper/cali.h>
#include <mpi.h>

#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_SIZE = 1 << 20, ROUNDS = 5 };

static int rank, sum;

/* These have no variables, so that fewer than 8 words lie between a call and the end of the stack. */
static void all_in_registers(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void one_on_the_stack(void) { MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD); }

static void run_on(char* stack, void (*function)(void))
{
    ucontext_t caller, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t) { .ss_sp = stack, .ss_size = STACK_SIZE };
    fiber.uc_link = &caller;
    makecontext(&fiber, function, 0);
    swapcontext(&caller, &fiber);
}

int main(void)
{
    char* stack = mmap(NULL, STACK_SIZE + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE))
        return 1;
    cali_init();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++)
        run_on(stack, all_in_registers);
    run_on(stack, one_on_the_stack);
    if (rank == 0)
        printf("%d\n", sum);
    return MPI_Finalize();
}
