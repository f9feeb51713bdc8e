/* Computes in one region while MPI's helper threads, an OpenMP pool and a thread of its own wait. It prints the
   seconds that this took. */
#include <caliper/cali.h>

#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static volatile long sink;
static sem_t done;

__attribute__((noipa)) static void* own_thread(void* unused)
{
    sem_wait(&done);
    return unused;
}

__attribute__((noipa)) static void compute(void)
{
    for (const double end = MPI_Wtime() + 0.3; MPI_Wtime() < end;)
        for (int i = 0; i < 100000; i++)
            sink = sink + i;
}

int main(int argc, char** argv)
{
    pthread_t thread;
    MPI_Init(&argc, &argv);
    sem_init(&done, 0, 0);
#pragma omp parallel num_threads(3)
    sink = 0;
    CALI_MARK_BEGIN("work");
    const double start = MPI_Wtime();
    pthread_create(&thread, NULL, own_thread, NULL);
    compute();
    sem_post(&done), pthread_join(thread, NULL);
    printf("%f\n", MPI_Wtime() - start);
    CALI_MARK_END("work");
    return MPI_Finalize();
}
