/* libcaliper-preload.so, which cali-run puts into a program. It uses the program's own libcaliper if that has one. */
#define _GNU_SOURCE
#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "late.h"

struct library library;

static void refuse(const char* cause)
{
    fprintf(stderr, "== CALIPER: %s cannot be measured, because %s\n", program_invocation_short_name, cause);
}

typedef void* find_function(const char* name);

/* Looks at the first object, the program, for the note that leads to a static libcaliper's functions. */
static int search_notes(struct dl_phdr_info* program, size_t size __attribute__((unused)), void* found)
{
    for (const ElfW(Phdr)* segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
        const char* const notes = (const char*) (program->dlpi_addr + segment->p_vaddr);
        static const struct { ElfW(Nhdr) head; char name[8]; } wanted = { { 8, 4, 1 }, "Caliper" };
        const char* const note = segment->p_type == PT_NOTE ? memmem(notes, segment->p_memsz, &wanted, sizeof wanted) : NULL;
        if (note)
            *(find_function**) found = (find_function*) (note + sizeof wanted + *(const int32_t*) (note + sizeof wanted));
    }
    return 1;
}

int open_library(void** handle)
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
    if (!library.resume)
        cancel_start();
    if (!library.resume && !atomic_flag_test_and_set(&is_tried)) {
        const int error = errno;
        sigaction_function* const sigaction = find_wrapped();
        void* handle = NULL;
        find_function* find = NULL;
        dl_iterate_phdr(search_notes, &find);
        if (find || open_library(&handle)) {
#define FIND(result, name, parameters) \
    library.name = (result(*) parameters) (find ? find("cali_" #name) : dlsym(handle, "cali_" #name));
            EACH_FUNCTION(FIND)
            library.impl_launch(sigaction, find != NULL);
            at_quick_exit(library.impl_exits);
        }
        /* The program must not find the failure of a search of ours. */
        dlerror();
        errno = error;
    }
    return library.resume != NULL;
}

__attribute__((constructor)) static void at_load(int count __attribute__((unused)), char** arguments)
{
    find_function* find = NULL;
    dl_iterate_phdr(search_notes, &find);
    if (find || library.resume || !start_late(arguments))
        load_library();
}
