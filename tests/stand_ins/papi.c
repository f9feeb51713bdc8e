/* A libpapi whose components treat their counters as the real ones do. The hardware is the cells of cells.h.

     cell 0   io's wchar, a total of the process from before the start     cell 4   the instructions that are estimated
     cell 1   the energy of rapl, and of powercap, which wraps at 1000     cell 5   the GPUs' counts; only cuda's can be reset
     cell 2   temperatures and powers                                      cell 6   the resets of nvml
     cell 3   the bytes of infiniband, and of an unknown component  */
#include "cells.h"

#include <papi.h>

#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum way { RAW, SINCE_START, WRAPPING, REAL, RANGE, SINCE_RESET, CACHED, ABSOLUTE };

static const struct {
    const char *name, *component;
    int cell;
    enum way way;
} events[] = {
    { "PAPI_TOT_INS", "perf_event", 4, SINCE_START },
    { "io:::wchar", "io", 0, RAW },
    { "io:::syscw", "io", 3, RAW },
    { "rapl:::PACKAGE_ENERGY:PACKAGE0", "rapl", 1, SINCE_START },
    { "rapl:::THERMAL_SPEC:PACKAGE0", "rapl", 2, REAL },
    { "libmsr:::PKG_ENERGY:PACKAGE0", "libmsr", 1, REAL },
    { "powercap:::ENERGY_UJ:ZONE0", "powercap", 1, WRAPPING },
    { "powercap:::ENERGY_UJ:ZONE1", "powercap", 1, WRAPPING },
    { "powercap:::MAX_ENERGY_RANGE_UJ:ZONE0", "powercap", 1, RANGE },
    { "powercap:::POWER_LIMIT_A_UW:ZONE0", "powercap", 2, RAW },
    { "infiniband:::mlx5_0_1:port_xmit_data", "infiniband", 3, SINCE_START },
    { "coretemp:::hwmon0:temp1_input", "coretemp", 2, RAW },
    { "nvml:::A100:device_0:power", "nvml", 2, RAW },
    { "nvml:::A100:device_0:total_energy_consumption", "nvml", 1, RAW },
    { "rocm_smi:::energy_count:device=0", "rocm_smi", 1, RAW },
    { "cuda:::dram__bytes.sum:device=0", "cuda", 5, SINCE_RESET },
    { "rocp_sdk:::SQ_WAVES:device=0", "rocp_sdk", 5, SINCE_START },
    { "rocp_sdk:::VALUBusy:device=0", "rocp_sdk", 2, RAW },
    { "rocm:::SQ_BUSY_CYCLES:device=0", "rocm", 5, SINCE_START },
    { "net:::lo:tx:byte", "net", 0, CACHED },
    { "appio:::WRITE_BYTES", "appio", 0, CACHED },
    { "topdown:::TOPDOWN_RETIRING_PERC", "topdown", 2, REAL },
    { "other:::packets", "other", 3, RAW },
    { "other:::depth", "other", 2, RAW },
    { "other:::height", "other", 2, ABSOLUTE },
};

enum { EVENTS = sizeof events / sizeof *events, WRAP = 1000 };

static struct {
    int count, codes[EVENTS];
    long long starts[EVENTS];
} sets[256];
static int set_count;

static long long hardware(int code)
{
    const long long value = (long long) cells()[events[code].cell];
    return events[code].way == WRAPPING ? value % WRAP : value;
}

static long long value_of(int code, long long start)
{
    long long now = hardware(code);
    const double real = now / 4.0;
    switch (events[code].way) {
    case SINCE_START:
    case SINCE_RESET:
        return now - start;
    case WRAPPING:
        return now == start ? now : (now - start + WRAP) % WRAP;
    case REAL:
        memcpy(&now, &real, sizeof now);
        return now;
    case RANGE:
        return WRAP;
    case CACHED:
        return 0;
    default:
        return now;
    }
}

int PAPI_event_name_to_code(const char* name, int* code)
{
    for (*code = 0; *code < EVENTS; ++*code)
        if (!strcmp(name, events[*code].name))
            return PAPI_OK;
    return PAPI_ENOEVNT;
}

/* A component has the number of its first event. */
int PAPI_get_event_component(int code)
{
    int first = 0;
    while (strcmp(events[first].component, events[code].component))
        first++;
    return first;
}

const PAPI_component_info_t* PAPI_get_component_info(int component)
{
    static PAPI_component_info_t all[EVENTS];
    strcpy(all[component].name, events[component].component);
    return all + component;
}

int PAPI_get_event_info(int code, PAPI_event_info_t* information)
{
    memset(information, 0, sizeof *information);
    information->data_type = events[code].way == REAL ? PAPI_DATATYPE_FP64 : PAPI_DATATYPE_INT64;
    information->value_type = events[code].way == ABSOLUTE ? PAPI_VALUETYPE_ABSOLUTE : PAPI_VALUETYPE_RUNNING_SUM;
    return PAPI_OK;
}

int PAPI_create_eventset(int* set)
{
    *set = __atomic_fetch_add(&set_count, 1, __ATOMIC_SEQ_CST);
    return PAPI_OK;
}

int PAPI_add_event(int set, int code)
{
    struct perf_event_attr event = { .type = PERF_TYPE_SOFTWARE, .size = sizeof event, .exclude_kernel = 1 };
    /* These components keep a descriptor. */
    if (!strcmp(events[code].component, "perf_event"))
        syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    if (!strcmp(events[code].component, "rapl"))
        open("/dev/null", O_RDONLY);
    sets[set].codes[sets[set].count++] = code;
    return PAPI_OK;
}

int PAPI_start(int set)
{
    for (int event = 0; event < sets[set].count; event++)
        sets[set].starts[event] = hardware(sets[set].codes[event]);
    return PAPI_OK;
}

int PAPI_read(int set, long long* values)
{
    for (int event = 0; event < sets[set].count; event++)
        values[event] = value_of(sets[set].codes[event], sets[set].starts[event]);
    return PAPI_OK;
}

int PAPI_reset(int set)
{
    const int first = sets[set].codes[0];
    cells()[6] += !strcmp(events[first].component, "nvml");
    return events[first].way == SINCE_RESET || first == 0 ? PAPI_start(set) : PAPI_OK;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
int PAPI_stop(int set, long long* values) { return PAPI_read(set, values); }
int PAPI_library_init(int version) { return version == PAPI_VER_CURRENT ? version : PAPI_EINVAL; }
char* PAPI_strerror(int error) { return "Event does not exist"; }
int PAPI_thread_init(unsigned long (*number)(void)) { return PAPI_OK; }
int PAPI_unregister_thread(void) { return PAPI_OK; }
int PAPI_multiplex_init(void) { return PAPI_OK; }
int PAPI_set_multiplex(int set) { return PAPI_OK; }
int PAPI_query_event(int code) { return PAPI_OK; }
int PAPI_assign_eventset_component(int set, int component) { return PAPI_OK; }
int PAPI_cleanup_eventset(int set) { return PAPI_OK; }
int PAPI_destroy_eventset(int* set) { return PAPI_OK; }
