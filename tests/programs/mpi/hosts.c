// usage: hosts STEPS [abort|kill|crash RANK]
//
// In each step rank 2 works for 60 ms and the others for 20, each passes 1000 * (rank + 1) bytes on along a ring, and
// all add up a number. Each then prints its work so far, and when it began to send and to receive. With an ending, that
// rank ends so after the steps, while the others go on. With 0 steps none ends.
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
    int rank, size, steps = atoi(argv[1]);
    double work = 0;
    cali_init();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    // MPI_Init may have taken the buffer away.
    static char line[BUFSIZ];
    setvbuf(stdout, line, _IOLBF, sizeof line);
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
        const double sending = now();
        MPI_Isend(sent, 1000 * (rank + 1), MPI_CHAR, (rank + 1) % size, 0, MPI_COMM_WORLD, &request);
        const double posted = now();
        MPI_Recv(received, sizeof received, MPI_CHAR, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int ones = 1;
        MPI_Allreduce(MPI_IN_PLACE, &ones, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CALI_MARK_END("step");
        printf("rank=%d steps=%d work=%.6f sending=%.6f receiving=%.6f\n", rank, step, work, sending, posted);
        if (step == steps && argc > 3 && rank == atoi(argv[3]))
            end(argv[2]);
    }
    MPI_Finalize();
    return 0;
}
