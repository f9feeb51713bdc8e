/* libcaliper-preload.so, which cali-run puts into a program. It uses the program's own libcaliper if that has one. */
#define _GNU_SOURCE
#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct library library;

static void refuse(const char* cause)
{
    fprintf(stderr, "== CALIPER: %s cannot be measured, because %s\n", program_invocation_short_name, cause);
}

/* The handle for dlsym, unless it returns 0. */
static int open_library(void** handle)
{
    *handle = RTLD_DEFAULT;
    if (dlsym(RTLD_DEFAULT, "cali_impl_launch"))
        return 1;
    if (dlsym(RTLD_DEFAULT, "cali_init")) {
        refuse("it is linked with another Caliper, or an older one");
        return 0;
    }
    Dl_info self;
    char own[PATH_MAX], path[PATH_MAX + 32];
    if (!dladdr(&library, &self) || !realpath(self.dli_fname, own)) {
        refuse("the folder of libcaliper-preload.so is not known");
        return 0;
    }
    *strrchr(own, '/') = 0;
    snprintf(path, sizeof path, "%s/libcaliper.so.2", own);
    if (!(*handle = dlopen(path, RTLD_NOW)))
        refuse(dlerror());
    return *handle != NULL;
}

int load_library(void)
{
    static atomic_flag is_tried = ATOMIC_FLAG_INIT;
    if (!library.resume && !atomic_flag_test_and_set(&is_tried)) {
        const int error = errno;
        sigaction_function* const sigaction = find_wrapped();
        void* handle;
        if (open_library(&handle)) {
#define FIND(result, name, parameters) library.name = (result(*) parameters) dlsym(handle, "cali_" #name);
            EACH_FUNCTION(FIND)
            library.impl_launch(sigaction);
            at_quick_exit(library.impl_exits);
        }
        /* The program must not find the failure of a search of ours. */
        dlerror();
        errno = error;
    }
    return library.resume != NULL;
}

__attribute__((constructor)) static void at_load(void)
{
    load_library();
}
