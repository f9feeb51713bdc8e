/* Does what the file script.RANK says, by a clock that jumps ahead when told to, so that all times are known.
 * It is linked with the static library, --wrap=clock_gettime and --wrap=syscall, and needs CALI_CLOCK=monotonic.
 * With an argument, it uses MPI.
 *
 *   begin NAME 0, end NAME 0    a region
 *   wait - SECONDS              time passes
 *   write - BYTES               to /dev/null
 *   hold - BYTES                a block is allocated and freed
 *   sample FUNCTION COUNT       snapshots as the sampler makes them, in the function first or second
 *   thread - 0 ... join - 0     another thread does the lines between, while this one waits
 */
#include <caliper/cali.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Atomic int64_t skipped;
static char bytes[1 << 16];
static int sink;
static struct step {
    char verb[8], name[16];
    long number;
} steps[4096], *next = steps;

int __real_clock_gettime(clockid_t clock, struct timespec *time);

/* No CPU time passes, so the sampler takes no samples of its own. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    int status = __real_clock_gettime(clock, time);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME) time->tv_sec += skipped;
    else if (clock != CLOCK_REALTIME) *time = (struct timespec){0, 0};
    return status;
}

long __real_syscall(long number, ...);

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_clock_gettime) return __wrap_clock_gettime(a, (struct timespec *)b);
    return __real_syscall(number, a, b, c, d, e, f);
}

__attribute__((noinline)) void first(void) { sink += 1; }
__attribute__((noinline)) void second(void) { sink += 2; }

static void sample(const struct step *step) {
    uint64_t address = (uintptr_t)(strcmp(step->name, "first") ? second : first);
    cali_id_t attribute = cali_find_attribute("cali.sampler.pc");
    cali_variant_t value = cali_make_variant(CALI_TYPE_ADDR, &address, sizeof address);
    for (long count = 0; attribute != CALI_INV_ID && count < step->number; count++)
        cali_push_snapshot(CALI_SCOPE_THREAD | CALI_SCOPE_PROCESS, 1, &attribute, &value);
}

static void *replay(void *result) {
    for (struct step *step; (step = next++)->verb[0] && strcmp(step->verb, "join");) {
        pthread_t thread;
        void *volatile block;
        if (!strcmp(step->verb, "begin")) cali_begin_region(step->name);
        else if (!strcmp(step->verb, "end")) cali_end_region(step->name);
        else if (!strcmp(step->verb, "wait")) skipped += step->number;
        else if (!strcmp(step->verb, "sample")) sample(step);
        else if (!strcmp(step->verb, "hold")) block = malloc(step->number), free(block);
        else if (!strcmp(step->verb, "write") && write(sink, bytes, step->number) < 0) abort();
        else if (!strcmp(step->verb, "thread") && (pthread_create(&thread, 0, replay, 0) || pthread_join(thread, 0))) abort();
    }
    return result;
}

int main(int argc, char **argv) {
    int rank = 0;
    char name[32];
    if (argc > 1) MPI_Init(&argc, &argv), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(name, sizeof name, "script.%d", rank);
    FILE *script = fopen(name, "r");
    for (struct step *step = steps; fscanf(script, "%7s %15s %ld", step->verb, step->name, &step->number) == 3;) step++;
    sink = open("/dev/null", O_WRONLY);
    cali_init();
    replay(0);
    return argc > 1 ? MPI_Finalize() : 0;
}
