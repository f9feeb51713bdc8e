/* Results with a fraction, and a variadic call. With -DTOOL it is a library that reads the arguments of MPI_Pcontrol. */
#include <caliper/cali.h>

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>

#ifdef TOOL
int MPI_Pcontrol(const int level, ...)
{
    va_list rest;
    va_start(rest, level);
    printf("%g", va_arg(rest, double));
    for (int left = level; left > 0; left--)
        printf(" %d", va_arg(rest, int));
    va_end(rest);
    return puts("") < 0;
}
#else
int main(void)
{
    cali_init();
    MPI_Init(NULL, NULL);
    const double before = PMPI_Wtime(), now = MPI_Wtime();
    printf("%d %d\n", before <= now && now <= PMPI_Wtime(), MPI_Wtick() == PMPI_Wtick());
    MPI_Pcontrol(9, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    return MPI_Finalize();
}
#endif
