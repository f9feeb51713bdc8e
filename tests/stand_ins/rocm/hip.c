/* A stand-in for the HIP runtime. It starts HSA at its first use, makes a queue for each stream at that one's, and shuts
   HSA down in a static destructor. */
#include "tables.h"

#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int has_started;

static void start(void)
{
    pthread_mutex_lock(&lock);
    if (!has_started) {
        has_started = !hsa_init();
        hsa_functions.start_extensions();
    }
    pthread_mutex_unlock(&lock);
}

static void tear_down(void)
{
    if (has_started)
        hsa_shut_down();
}

__attribute__((constructor)) static void construct(void)
{
    atexit(tear_down);
}

static void launch(const char* function __attribute__((unused)), int count, struct job job, uint64_t microseconds)
{
    static struct hsa_queue queues[3];
    static const char* symbols[64];
    static int exists[3];
    int position = 0;
    start();
    pthread_mutex_lock(&lock);
    if (!exists[job.queue])
        exists[job.queue] = 1, hsa_functions.queue_create(queues + job.queue);
    while (symbols[position] && symbols[position] != job.symbol)
        position++;
    if (!symbols[position])
        hsa_functions.load_kernel(symbols[position] = job.symbol);
    pthread_mutex_unlock(&lock);
    while (count--)
        hsa_functions.ring_doorbell(queues + job.queue, job, microseconds);
}

static void copy(struct job job, uint64_t microseconds)
{
    start();
    hsa_functions.copy(job, microseconds);
}

static void allocate(uint64_t bytes, void** address)
{
    start();
    hsa_functions.allocate(bytes, address);
}

static void release(void* address)
{
    hsa_functions.free(address);
}

static void nothing(void) {}

static struct hip_table functions = { launch, copy, device_wait, allocate, release, nothing };
static struct hip_compiler_table compiler_functions = { nothing };

static void offer(void)
{
    offer_table("hip", &functions);
}

static void register_binary(void)
{
    offer_table("hip_compiler", &compiler_functions);
    compiler_functions.register_binary();
}

static struct hip_table* table(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, offer);
    return &functions;
}

void gpu_launch(const char* symbol, int queue, uint64_t microseconds, uint32_t width)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_binary);
    table()->launch("hipLaunchKernel", 1, (struct job) { .symbol = symbol, .queue = queue, .width = width }, microseconds);
}

/* One call that launches so many kernels of 1 ms. */
void gpu_launch_graph(const char* symbol, int count)
{
    table()->launch("hipGraphLaunch", count, (struct job) { .symbol = symbol, .queue = 1, .width = 1 }, 1000);
}

void gpu_copy(int is_to_device, uint64_t bytes, uint64_t microseconds)
{
    table()->copy((struct job) { .is_to_device = is_to_device, .bytes = bytes }, microseconds);
}

void gpu_synchronize(void)
{
    table()->synchronize();
}

void hipMalloc(void** address, uint64_t bytes)
{
    table()->allocate(bytes, address);
}

void hipFree(void* address)
{
    table()->free(address);
}

/* It needs no GPU, and so does not start HSA. */
const char* hipApiName(uint32_t id __attribute__((unused)))
{
    table()->name_function();
    return "unknown";
}

/* A tool takes it for a sign of HIP. */
void hipLaunchKernel(void) {}
