/* The functions of libcaliper that the preloaded library calls. Each is null until libcaliper is loaded. */
#ifndef CALI_PRELOAD_LIBRARY_H
#define CALI_PRELOAD_LIBRARY_H

#include <signal.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

typedef int sigaction_function(int, const struct sigaction*, struct sigaction*);

/* X(result, name without "cali_", parameters) */
#define EACH_FUNCTION(X)                                           \
    X(void, impl_launch, (sigaction_function*, int))               \
    X(void, impl_signal_is_set, (int, int, struct sigaction*))     \
    X(void, impl_exits, (void))                                    \
    X(int, impl_before_exec, (const char*, int))                   \
    X(void, impl_after_exec, (void))                               \
    X(void, impl_may_be_replaced, (void))                          \
    X(void, impl_stays, (void))                                    \
    X(int, impl_attach_nvtx, (void*))                              \
    X(int, impl_attach_nvtx_extension, (void*))                    \
    X(int, impl_range_push, (const char*))                         \
    X(int, impl_range_pop, (void))                                 \
    X(void, impl_mark, (const char*))                              \
    X(uint64_t, impl_range_start, (const char*))                   \
    X(void, impl_range_stop, (uint64_t))                           \
    X(void, pause, (void))                                         \
    X(void, resume, (void))

/* They are atomic, so that a thread which finds one set also finds those before it in the list. */
#define FIELD(result, name, parameters) result(*_Atomic name) parameters;
extern struct library {
    EACH_FUNCTION(FIELD)
} library;

/* Loads libcaliper, unless the program has one. It gives the handle for dlsym, or returns 0. */
int open_library(void** handle);

/* Loads and starts libcaliper, the first time. Returns whether it is there. */
int load_library(void);

/* Finds the functions that the wrappers go on to, and returns sigaction. */
sigaction_function* find_wrapped(void);

#endif
