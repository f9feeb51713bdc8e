/* The plain functions behind caliper_mod are those of the C API. Its constants have second names here. */
#ifndef CALI_WRAPCALIPER_H
#define CALI_WRAPCALIPER_H

#include "cali.h"
#include "typesCaliper.h"

typedef cali_id_t cali_cali_id_t;

enum cali_cali_attr_type {
    cali_CALI_TYPE_INV = CALI_TYPE_INV,
    cali_CALI_TYPE_USR = CALI_TYPE_USR,
    cali_CALI_TYPE_INT = CALI_TYPE_INT,
    cali_CALI_TYPE_UINT = CALI_TYPE_UINT,
    cali_CALI_TYPE_STRING = CALI_TYPE_STRING,
    cali_CALI_TYPE_ADDR = CALI_TYPE_ADDR,
    cali_CALI_TYPE_DOUBLE = CALI_TYPE_DOUBLE,
    cali_CALI_TYPE_BOOL = CALI_TYPE_BOOL,
    cali_CALI_TYPE_TYPE = CALI_TYPE_TYPE,
    cali_CALI_TYPE_PTR = CALI_TYPE_PTR
};

enum cali_cali_attr_properties {
    cali_CALI_ATTR_DEFAULT = CALI_ATTR_DEFAULT,
    cali_CALI_ATTR_ASVALUE = CALI_ATTR_ASVALUE,
    cali_CALI_ATTR_NOMERGE = CALI_ATTR_NOMERGE,
    cali_CALI_ATTR_SCOPE_PROCESS = CALI_ATTR_SCOPE_PROCESS,
    cali_CALI_ATTR_SCOPE_THREAD = CALI_ATTR_SCOPE_THREAD,
    cali_CALI_ATTR_SCOPE_TASK = CALI_ATTR_SCOPE_TASK,
    cali_CALI_ATTR_SKIP_EVENTS = CALI_ATTR_SKIP_EVENTS,
    cali_CALI_ATTR_HIDDEN = CALI_ATTR_HIDDEN,
    cali_CALI_ATTR_NESTED = CALI_ATTR_NESTED,
    cali_CALI_ATTR_GLOBAL = CALI_ATTR_GLOBAL,
    cali_CALI_ATTR_UNALIGNED = CALI_ATTR_UNALIGNED,
    cali_CALI_ATTR_AGGREGATABLE = CALI_ATTR_AGGREGATABLE
};

enum cali_cali_flush_opts {
    cali_CALI_FLUSH_CLEAR_BUFFERS = CALI_FLUSH_CLEAR_BUFFERS
};

#endif
