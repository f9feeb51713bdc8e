/* A device with queues, whose work takes time and is completed on a thread of its own, in the order of its ends.
   With STAND_IN_DROPS=N in the environment, every Nth record is dropped. */
#ifndef STAND_IN_DEVICE_H
#define STAND_IN_DEVICE_H

#include "gpu.h"

#include <pthread.h>
#include <time.h>

struct job {
    const char* symbol; /* Null for a copy. */
    int queue, is_to_device;
    uint32_t width;
    uint64_t bytes, start, end, correlation, external, thread;
    void* record;
    struct job* next;
};

/* Guards the device, and what the stand-in keeps of records. */
extern pthread_mutex_t device_lock;

uint64_t device_time(void);
void device_submit(struct job job, uint64_t microseconds);
void device_wait(void);
int device_drops_record(void);
void device_count_handling(uint64_t since);

/* The stand-in defines these. The device's thread calls the functions, with the lock. */
extern const clockid_t vendor_clock;
void vendor_completes(const struct job* job);
void vendor_is_idle(void);

#endif
