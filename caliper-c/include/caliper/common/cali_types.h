/* Ids, and the types and properties of attributes. */
#ifndef CALI_CALI_TYPES_H
#define CALI_CALI_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names an attribute or a channel in this process. */
typedef uint64_t cali_id_t;

#define CALI_INV_ID 0xFFFFFFFFFFFFFFFF

typedef enum {
    CALI_TYPE_INV = 0,    /* no value */
    CALI_TYPE_USR = 1,    /* opaque bytes */
    CALI_TYPE_INT = 2,    /* int64_t */
    CALI_TYPE_UINT = 3,   /* uint64_t */
    CALI_TYPE_STRING = 4, /* text of any bytes */
    CALI_TYPE_ADDR = 5,   /* uint64_t, shown in hexadecimal */
    CALI_TYPE_DOUBLE = 6,
    CALI_TYPE_BOOL = 7,
    CALI_TYPE_TYPE = 8, /* one of these */
    CALI_TYPE_PTR = 9   /* a pointer */
} cali_attr_type;

#define CALI_MAXTYPE CALI_TYPE_PTR

typedef enum {
    CALI_ATTR_DEFAULT = 0,
    CALI_ATTR_ASVALUE = 1,         /* Stored in each record, not in the tree. For values that seldom repeat. */
    CALI_ATTR_NOMERGE = 2,         /* Only written to files, as in Caliper 2.10 and later. */
    CALI_ATTR_SCOPE_PROCESS = 12,  /* One value for all threads. */
    CALI_ATTR_SCOPE_THREAD = 20,   /* A value for each thread. This is the default. */
    CALI_ATTR_SCOPE_TASK = 24,     /* A value for the thread that runs the task. */
    CALI_ATTR_SKIP_EVENTS = 64,    /* Changes trigger no snapshot. */
    CALI_ATTR_HIDDEN = 128,        /* Snapshots leave it out. */
    CALI_ATTR_NESTED = 256,        /* Its values are regions, and part of the path. */
    CALI_ATTR_GLOBAL = 512,        /* Its value describes the whole run. */
    CALI_ATTR_UNALIGNED = 1024,    /* Its values come and go independently of regions. */
    CALI_ATTR_AGGREGATABLE = 2048, /* The aggregate service keeps statistics of it. */
    CALI_ATTR_LEVEL_1 = 0x10000,   /* Levels let a configuration measure only the larger regions. */
    CALI_ATTR_LEVEL_2 = 0x20000,
    CALI_ATTR_LEVEL_3 = 0x30000,
    CALI_ATTR_LEVEL_4 = 0x40000,
    CALI_ATTR_LEVEL_5 = 0x50000,
    CALI_ATTR_LEVEL_6 = 0x60000,
    CALI_ATTR_LEVEL_7 = 0x70000
} cali_attr_properties;

#define CALI_ATTR_LEVEL_0 0
#define CALI_ATTR_SCOPE_MASK 60
#define CALI_ATTR_LEVEL_MASK 0x70000

/* A type's name, such as "uint", and the reverse. An unknown one is "inv" or CALI_TYPE_INV. */
const char* cali_type2string(cali_attr_type type);
cali_attr_type cali_string2type(const char* name);

/* Writes the names of properties with colons between them. Returns the length, or -1 if the buffer is too small. */
int cali_prop2string(int properties, char* buffer, size_t size);
int cali_string2prop(const char* names);

#ifdef __cplusplus
}
#endif

#endif
