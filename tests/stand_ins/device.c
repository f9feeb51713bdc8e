#define _GNU_SOURCE
#include "device.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;

static struct queue {
    struct job *first, *last;
} queues[3];
static uint64_t handling_time;
static pid_t owner;

uint64_t device_time(void)
{
    struct timespec time;
    clock_gettime(vendor_clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static struct queue* next_to_end(void)
{
    struct queue* next = NULL;
    for (struct queue* queue = queues; queue < queues + 3; queue++)
        if (queue->first && (!next || queue->first->end < next->first->end))
            next = queue;
    return next;
}

static void* run(void* unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (;; usleep(200)) {
        pthread_mutex_lock(&device_lock);
        for (struct queue* queue; (queue = next_to_end()) && queue->first->end <= device_time();) {
            struct job* job = queue->first;
            queue->first = job->next;
            vendor_completes(job);
            free(job);
        }
        vendor_is_idle();
        pthread_mutex_unlock(&device_lock);
    }
    return unused;
}

void device_submit(struct job given, uint64_t microseconds)
{
    struct job* job = malloc(sizeof *job);
    struct queue* queue = queues + given.queue;
    pthread_t thread;
    pthread_mutex_lock(&device_lock);
    if (!owner)
        owner = getpid(), pthread_create(&thread, NULL, run, NULL);
    *job = given;
    job->start = device_time() + 5000;
    if (queue->first && queue->last->end > job->start)
        job->start = queue->last->end;
    job->end = job->start + 1000 * microseconds;
    queue->last = *(queue->first ? &queue->last->next : &queue->first) = job;
    pthread_mutex_unlock(&device_lock);
}

void device_wait(void)
{
    for (int is_busy = owner == getpid(); is_busy; usleep(100)) {
        pthread_mutex_lock(&device_lock);
        is_busy = next_to_end() != NULL;
        pthread_mutex_unlock(&device_lock);
    }
}

int device_drops_record(void)
{
    static int count;
    const char* every = getenv("STAND_IN_DROPS");
    return every && ++count % atoi(every) == 0;
}

void device_count_handling(uint64_t since)
{
    handling_time += device_time() - since;
}

uint64_t gpu_handling_time(void)
{
    return handling_time;
}
