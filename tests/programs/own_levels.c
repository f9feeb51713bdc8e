/* Has each kind of event of PAPI's sde component. Four threads count 20,000 steps at once, and a child counts 3. */
#include <caliper/cali.h>

#include <pthread.h>
#include <sde_lib.h>
#include <sys/wait.h>
#include <unistd.h>

static long long steps = 1000, depth = 9, balance;
static double seconds;

static void* count(void* nothing)
{
    for (int step = 0; step < 5000; step++) {
        CALI_WRAP_STATEMENT("step", __atomic_fetch_add(&steps, 1, __ATOMIC_SEQ_CST));
    }
    return nothing;
}

int main(void)
{
    pthread_t team[4];
    papi_handle_t own = papi_sde_init("own");
    papi_sde_register_counter(own, "steps", PAPI_SDE_RO | PAPI_SDE_DELTA, PAPI_SDE_long_long, &steps);
    papi_sde_register_counter(own, "depth", PAPI_SDE_RO | PAPI_SDE_INSTANT, PAPI_SDE_long_long, &depth);
    papi_sde_register_counter(own, "balance", PAPI_SDE_RO | PAPI_SDE_DELTA, PAPI_SDE_long_long, &balance);
    papi_sde_register_counter(own, "seconds", PAPI_SDE_RO | PAPI_SDE_DELTA, PAPI_SDE_double, &seconds);
    for (int turn = 0; turn < 5; turn++) {
        CALI_WRAP_STATEMENT("alone", (steps += 2, balance -= 3, seconds += 0.25));
    }
    CALI_WRAP_STATEMENT("shallow", depth = -4);
    for (int member = 0; member < 4; member++)
        pthread_create(team + member, NULL, count, NULL);
    for (int member = 0; member < 4; member++)
        pthread_join(team[member], NULL);
    if (fork() == 0) {
        CALI_WRAP_STATEMENT("child", steps += 3);
    }
    wait(NULL);
    return 0;
}
