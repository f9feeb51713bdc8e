// usage: hosts STEPS [abort|kill|crash RANK]
//
// In each step rank 2 works for 60 ms and the others for 20, each passes 1000 * (rank + 1) bytes on along a ring, and
// all add up a number. Each prints what it has measured itself. With an ending, that rank ends so after the steps,
// while the others go on. With 0 steps none ends, and each prints how far it has come.
#include <caliper/cali.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void end(const char* how)
{
    if (!strcmp(how, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    raise(!strcmp(how, "kill") ? SIGKILL : SIGSEGV);
}

int main(int argc, char** argv)
{
    static char sent[64000], received[64000];
    char host[64] = "";
    int rank, size, steps = atoi(argv[1]);
    double work = 0, receiving = 0;
    cali_init();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    gethostname(host, sizeof host - 1);
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 1; step <= steps || steps == 0 || argc > 3; step++) {
        CALI_MARK_BEGIN("step");
        CALI_MARK_BEGIN("work");
        const double start = now();
        while (now() - start < (rank == 2 ? 0.06 : 0.02))
            usleep(2000);
        work += now() - start;
        CALI_MARK_END("work");
        MPI_Request request;
        MPI_Isend(sent, 1000 * (rank + 1), MPI_CHAR, (rank + 1) % size, 0, MPI_COMM_WORLD, &request);
        const double posted = now();
        MPI_Recv(received, sizeof received, MPI_CHAR, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        receiving += now() - posted;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int ones = 1;
        MPI_Allreduce(MPI_IN_PLACE, &ones, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CALI_MARK_END("step");
        if (step == steps || steps == 0)
            printf("rank=%d host=%s steps=%d work=%.6f receiving=%.6f\n", rank, host, step, work, receiving);
        if (step == steps && argc > 3 && rank == atoi(argv[3]))
            end(argv[2]);
    }
    MPI_Finalize();
    return 0;
}
