/* Variorum on a host with two sockets: release 0.8, or 0.7 with -DFLAT. Cell 0 is the watts of the first CPU. Once cell 1
   is set, it ends the process as Variorum does on a topology that it dislikes. As with RAPL, the first reading is 0, and
   one that follows another at once is noise. */
#define _GNU_SOURCE
#include "cells.h"

#include <stdio.h>
#include <time.h>

int variorum_print_power(void) { return 0; }

char* variorum_get_current_version(void) { return "0.8.0"; }

static int power(char** text, const char* form)
{
    static double previous;
    struct timespec clock;
    if (cells()[1]) {
        fprintf(stderr, "hwloc reports something amiss.  Exiting.");
        exit(-1);
    }
    clock_gettime(CLOCK_MONOTONIC, &clock);
    const double now = clock.tv_sec + 1e-9 * clock.tv_nsec, scale = previous == 0 ? 0 : now - previous < 0.002 ? 10 : 1;
    const double first = scale * cells()[0], second = scale * 40.4, memory = scale * 5;
    if (previous == 0)
        perror("/dev/cpu/msr_batch");
    previous = now;
    return asprintf(text, form, first, memory, second, memory, first + second + 2 * memory) < 0;
}

#ifdef FLAT
int variorum_get_node_power_json(char** text)
{
    return power(text, "{\"host\": \"node1\", \"timestamp\": 1700000000000000,"
                       " \"power_cpu_watts_socket_0\": %f, \"power_mem_watts_socket_0\": %f, \"power_gpu_watts_socket_0\": -1.0,"
                       " \"power_cpu_watts_socket_1\": %f, \"power_mem_watts_socket_1\": %f, \"power_gpu_watts_socket_1\": -1.0,"
                       " \"power_node_watts\": %f}");
}
#else
int variorum_get_power_json(char** text)
{
    return power(text, "{\"node1\": {\"timestamp\": 1700000000000000, \"num_gpus_per_socket\": 2,"
                       " \"socket_0\": {\"power_cpu_watts\": %f, \"power_mem_watts\": %f,"
                       " \"power_gpu_watts\": {\"GPU_0\": 30.0, \"GPU_1\": 31.0}},"
                       " \"socket_1\": {\"power_cpu_watts\": %f, \"power_mem_watts\": %f,"
                       " \"power_gpu_watts\": {\"GPU_2\": 32.0, \"GPU_3\": 33.0}},"
                       " \"power_node_watts\": %f}}");
}
#endif
