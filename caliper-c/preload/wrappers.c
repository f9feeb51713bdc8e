/* The functions of the C library that handle signals, change the environment, or end the program without its exit handlers. */
#define _GNU_SOURCE
#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "late.h"

typedef sighandler_t signal_function(int, sighandler_t);

/* Once the library is loaded all are known, so that a signal handler never has to search. */
static struct {
    sigaction_function* sigaction;
    signal_function *signal, *sysv_signal, *sigset;
    void (*_exit)(int);
    int (*execve)(const char*, char* const*, char* const*);
    int (*execvpe)(const char*, char* const*, char* const*);
    int (*fexecve)(int, char* const*, char* const*);
    int (*execveat)(int, const char*, char* const*, char* const*, int);
    int (*setenv)(const char*, const char*, int);
    int (*unsetenv)(const char*);
    int (*putenv)(char*);
    int (*clearenv)(void);
} next;

#define NEXT(name)                                                       \
    ({                                                                   \
        if (!next.name)                                                  \
            next.name = (__typeof__(next.name)) dlsym(RTLD_NEXT, #name); \
        next.name;                                                       \
    })

/* Makes a call while the library does not start. */
#define HELD(call)                                 \
    ({                                             \
        const int              is_held = hold_start(); \
        const __typeof__(call) outcome = call;     \
        release_start(is_held);                    \
        outcome;                                   \
    })

sigaction_function* find_wrapped(void)
{
    (void) NEXT(signal), (void) NEXT(sysv_signal), (void) NEXT(sigset), (void) NEXT(_exit);
    (void) NEXT(execve), (void) NEXT(execvpe), (void) NEXT(fexecve), (void) NEXT(execveat);
    return NEXT(sigaction);
}

EXPORTED int sigaction(int number, const struct sigaction* action, struct sigaction* before)
{
    const int result = HELD(NEXT(sigaction)(number, action, before));
    if (result == 0 && library.impl_signal_is_set)
        library.impl_signal_is_set(number, action != NULL, before);
    return result;
}

static sighandler_t set_handler(signal_function* function, int number, sighandler_t handler)
{
    struct sigaction before = { .sa_handler = HELD(function(number, handler)) };
    if (before.sa_handler != SIG_ERR && library.impl_signal_is_set)
        library.impl_signal_is_set(number, 1, &before);
    return before.sa_handler;
}

#define WRAP_SIGNAL(name, wrapped) \
    EXPORTED sighandler_t name(int number, sighandler_t handler) { return set_handler(NEXT(wrapped), number, handler); }

WRAP_SIGNAL(signal, signal)
WRAP_SIGNAL(bsd_signal, signal)
WRAP_SIGNAL(ssignal, signal)
WRAP_SIGNAL(sysv_signal, sysv_signal)
WRAP_SIGNAL(__sysv_signal, sysv_signal)
WRAP_SIGNAL(sigset, sigset)

EXPORTED int setenv(const char* name, const char* value, int replaces) { return HELD(NEXT(setenv)(name, value, replaces)); }
EXPORTED int unsetenv(const char* name) { return HELD(NEXT(unsetenv)(name)); }
EXPORTED int putenv(char* entry) { return HELD(NEXT(putenv)(entry)); }
EXPORTED int clearenv(void) { return HELD(NEXT(clearenv)()); }

EXPORTED void _exit(int status)
{
    note_end();
    if (library.impl_exits)
        library.impl_exits();
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

/* What `prepare` has done. */
enum { NOTHING, WRITTEN, HELD_OFF };

/* A null name stands for a file that is given by a descriptor. */
static int prepare(const char* name, int is_searched)
{
    if (hold_start())
        return HELD_OFF;
    note_if_short();
    if (library.impl_after_exec)
        return library.impl_before_exec(name, is_searched) ? WRITTEN : NOTHING;
    /* The program has the first release of the library. */
    const int error = errno, is_due = library.impl_stays && (!name || is_searched || access(name, X_OK) == 0);
    if (is_due)
        library.impl_may_be_replaced();
    errno = error;
    return is_due ? WRITTEN : NOTHING;
}

static int go_on(int prepared, int result)
{
    release_start(prepared == HELD_OFF);
    if (prepared == WRITTEN)
        (library.impl_after_exec ?: library.impl_stays)();
    return result;
}

EXPORTED int execve(const char* path, char* const arguments[], char* const variables[])
{
    const int prepared = prepare(path, 0);
    return go_on(prepared, NEXT(execve)(path, arguments, variables));
}

EXPORTED int execvpe(const char* file, char* const arguments[], char* const variables[])
{
    const int prepared = prepare(file, 1);
    return go_on(prepared, NEXT(execvpe)(file, arguments, variables));
}

EXPORTED int fexecve(int file, char* const arguments[], char* const variables[])
{
    const int prepared = prepare(NULL, 0);
    return go_on(prepared, NEXT(fexecve)(file, arguments, variables));
}

EXPORTED int execveat(int folder, const char* path, char* const arguments[], char* const variables[], int flags)
{
    if (!NEXT(execveat))
        return errno = ENOSYS, -1;
    const int prepared = prepare(NULL, 0);
    return go_on(prepared, next.execveat(folder, path, arguments, variables, flags));
}

EXPORTED int execv(const char* path, char* const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORTED int execvp(const char* file, char* const arguments[])
{
    return execvpe(file, arguments, environ);
}

/* Declares `arguments`, an array of `first` and those after it up to a null pointer, and leaves `rest` beyond that. */
#define COLLECT_ARGUMENTS()                                  \
    va_list rest;                                            \
    size_t count = 1;                                        \
    va_start(rest, first);                                   \
    while (va_arg(rest, char*))                              \
        count++;                                             \
    va_end(rest);                                            \
    char* arguments[count + 1];                              \
    arguments[0] = (char*) first;                            \
    va_start(rest, first);                                   \
    for (size_t position = 1; position <= count; position++) \
    arguments[position] = va_arg(rest, char*)

EXPORTED int execl(const char* path, const char* first, ...)
{
    COLLECT_ARGUMENTS();
    va_end(rest);
    return execve(path, arguments, environ);
}

EXPORTED int execlp(const char* file, const char* first, ...)
{
    COLLECT_ARGUMENTS();
    va_end(rest);
    return execvpe(file, arguments, environ);
}

EXPORTED int execle(const char* path, const char* first, ...)
{
    COLLECT_ARGUMENTS();
    char* const* const variables = va_arg(rest, char* const*);
    va_end(rest);
    return execve(path, arguments, variables);
}
