/* Counts 7 events in one region, and on a second thread 500 in another, with a counter of PAPI's sde component. */
#include <caliper/cali.h>

#include <pthread.h>
#include <sde_lib.h>

static long long events;

static void* count(void* many)
{
    CALI_WRAP_STATEMENT(many ? "many" : "few", events += many ? 500 : 7);
    return NULL;
}

int main(void)
{
    pthread_t thread;
    papi_sde_register_counter(papi_sde_init("own"), "events", PAPI_SDE_RO | PAPI_SDE_DELTA, PAPI_SDE_long_long, &events);
    count(NULL);
    pthread_create(&thread, NULL, count, &events);
    return pthread_join(thread, NULL);
}
