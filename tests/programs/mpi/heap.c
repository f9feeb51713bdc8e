/* Each rank loses one block of its own, and one of MPI's. */
#include <mpi.h>
#include <stdlib.h>

static void* volatile block;

__attribute__((noinline)) static void start(void)
{
    if (MPI_Init(NULL, NULL) != MPI_SUCCESS)
        abort();
}

__attribute__((noinline)) static void leaky(void) { block = malloc(3000000); }

__attribute__((noinline)) static void for_messages(void)
{
    void* buffer;
    MPI_Alloc_mem(2000000, MPI_INFO_NULL, &buffer);
    block = buffer;
}

int main(void)
{
    start(), leaky(), for_messages();
    return MPI_Finalize();
}
