/* The layouts and numbers of CUPTI, as far as a tool reads them. See check_cupti.c. */
#ifndef STAND_IN_CUPTI_ABI_H
#define STAND_IN_CUPTI_ABI_H

#include <stdint.h>

enum { DRIVER = 1, RUNTIME = 2, ENTER = 0, EXIT = 1, COPY = 1, KERNEL = 10, PEER_COPY = 22, TO_DEVICE = 1, TO_HOST = 2 };
enum { FORCED = 1, NO_MORE = 12, NOT_INITIALIZED = 15, INCOMPLETE = 21, NO_RIGHTS = 35, TAKEN = 39 };
enum { STATE = 6, FATAL_ERROR = 1 };
/* The version of CUDA 12.9. Kineto's source says that an earlier CUPTI can crash if it is refused a buffer. */
enum { TAKES_REFUSAL = 27 };

struct state_data {
    int status;
    const char* message;
};

struct callback_data {
    int site;
    const char* function;
    void *parameters, *result, *symbol, *context;
    uint32_t context_id;
    uint64_t* kept;
    uint32_t correlation;
};

struct kernel_record {
    int kind;
    uint32_t unread[3];
    uint64_t start, end, completed;
    uint32_t device, context, stream, grid_x, grid_y, grid_z, block_x, block_y, block_z;
    uint32_t static_shared, dynamic_shared, local, all_local, correlation;
    int64_t grid_id;
    const char* name;
    uint64_t rest[15];
};

struct copy_record {
    int kind;
    uint8_t direction;
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation;
};

struct peer_copy_record {
    int kind;
    uint8_t direction;
    uint64_t bytes, start, end;
    uint32_t device, context, stream, source, source_context, destination, destination_context, correlation;
};

#endif
