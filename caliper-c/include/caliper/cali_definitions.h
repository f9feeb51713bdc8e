/* Flags of the functions in cali.h. */
#ifndef CALI_CALI_DEFINITIONS_H
#define CALI_CALI_DEFINITIONS_H

/* The scope argument of the snapshot functions. As in Caliper 2.14, a snapshot always has the thread's and the
   process's values. */
typedef enum {
    CALI_SCOPE_PROCESS = 1,
    CALI_SCOPE_THREAD = 2,
    CALI_SCOPE_TASK = 4,
    CALI_SCOPE_CHANNEL = 8
} cali_context_scope_t;

typedef enum {
    CALI_FLUSH_CLEAR_BUFFERS = 1 /* Start the buffers again after writing. Later output goes to a new file. */
} cali_flush_opt;

typedef enum {
    CALI_CHANNEL_LEAVE_INACTIVE = 1, /* Do not start the channel. */
    CALI_CHANNEL_ALLOW_READ_ENV = 2  /* Take the settings that are not given from CALI_* variables. */
} cali_channel_opt;

#endif
