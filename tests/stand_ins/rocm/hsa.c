/* A stand-in for the HSA runtime. It counts its users, and offers its table whenever the first one comes. */
#include "tables.h"

#include <stdlib.h>

const clockid_t vendor_clock = CLOCK_BOOTTIME;
void (*hsa_on_completion)(const struct job*), (*hsa_on_idle)(void);

static int users, init(void), shut_down(void);

static void queue_create(struct hsa_queue* queue)
{
    queue->intercept = NULL;
}

static void load_kernel(const char* symbol __attribute__((unused))) {}
static void start_extensions(void) {}

static void ring_doorbell(struct hsa_queue* queue, struct job job, uint64_t microseconds)
{
    if (queue->intercept)
        queue->intercept(&job);
    device_submit(job, microseconds);
}

static void allocate(uint64_t bytes, void** address)
{
    static _Atomic uintptr_t next = 1 << 20;
    *address = bytes >> 40 ? NULL : (void*) ((next += bytes) - bytes);
}

static void release(void* address __attribute__((unused))) {}

#define OWN_FUNCTIONS { { 0 }, init, shut_down, queue_create, load_kernel, ring_doorbell, device_submit, allocate, release, start_extensions }
struct hsa_core hsa_functions = OWN_FUNCTIONS;

static int init(void)
{
    static struct hsa_table table = { .core = &hsa_functions };
    if (!users++ && !getenv("HSA_TOOLS_DISABLE_REGISTER"))
        offer_table("hsa", &table);
    return 0;
}

static int shut_down(void)
{
    if (!--users)
        hsa_functions = (struct hsa_core) OWN_FUNCTIONS;
    return 0;
}

int hsa_init(void)
{
    return hsa_functions.init();
}

int hsa_shut_down(void)
{
    return hsa_functions.shut_down();
}

int hsa_system_get_info(int attribute __attribute__((unused)), void* value __attribute__((unused)))
{
    return users ? 0 : HSA_NOT_INITIALIZED;
}

void vendor_completes(const struct job* job)
{
    if (job->record)
        hsa_on_completion(job);
}

void vendor_is_idle(void)
{
    if (hsa_on_idle)
        hsa_on_idle();
}
