/* Tells from the functions that a program imports whether libcaliper has to be there from its beginning. */
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "late.h"

/* Each list has the starts of names. */

/* Marks and runtimes that the library serves, and calls that a thread of ours would upset or that take its folder away. */
static const char* const anywhere[] = { "cali_", "roctx", "MPI_", "PMPI_", "mpi_", "GOMP_", "__kmpc_", "__asan_", "__msan_",
                                        "__tsan_", "unshare", "setns", "capset", "prctl", "chroot", "seccomp_", NULL };
/* A thread gets its signal stack as it starts. The system's libraries seldom start the threads that they could. A
 * sanitizer that is linked statically shows by `dlvsym`. */
static const char* const of_program[] = { "pthread_create", "thrd_create", "_ZNSt6thread", "dlvsym", NULL };
/* A rank may load its MPI later. */
static const char* const of_rank[] = { "dlopen", NULL };
static const char* const system_folders[] = { "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", NULL };

/* These are whole names, as launch.rs has them. */
static const char* const rank_variables[] = { "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "FLUX_TASK_RANK", "PALS_RANKID",
                                              "ALPS_APP_PE", "JSM_NAMESPACE_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID",
                                              "SLURM_PROCID", NULL };

static int starts_with_any(const char* name, const char* const* starts)
{
    while (*starts && (**starts != *name || strncmp(name, *starts, strlen(*starts))))
        starts++;
    return *starts != NULL;
}

/* Stops at the first object that needs the library. */
static int needs_library(struct dl_phdr_info* object, size_t size __attribute__((unused)), void* is_rank)
{
    const ElfW(Dyn)* entry = NULL;
    for (const ElfW(Phdr)* segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_DYNAMIC)
            entry = (const ElfW(Dyn)*) (object->dlpi_addr + segment->p_vaddr);
    if (!entry || entry == _DYNAMIC)
        return 0;
    ElfW(Addr) values[DT_NUM] = { 0 }, relative = 0;
    for (; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
        else if (entry->d_tag == DT_RELACOUNT)
            relative = entry->d_un.d_val;
    }
    /* The dynamic linker has added the base to these, unless it could not write there. */
#define AT(tag) (values[tag] + (values[tag] < object->dlpi_addr ? object->dlpi_addr : 0))
    const ElfW(Rela)* const tables[] = { (const ElfW(Rela)*) AT(DT_JMPREL), (const ElfW(Rela)*) AT(DT_RELA) + relative };
    const size_t counts[] = { values[DT_PLTRELSZ] / sizeof **tables, values[DT_RELASZ] / sizeof **tables - relative };
    const int is_of_system = starts_with_any(object->dlpi_name, system_folders);
    for (int table = 0; table < 2; table++)
        for (size_t position = 0; position < counts[table]; position++) {
            const ElfW(Sym)* const symbol = (const ElfW(Sym)*) AT(DT_SYMTAB) + ELF64_R_SYM(tables[table][position].r_info);
            const char* const name = (const char*) AT(DT_STRTAB) + symbol->st_name;
            if (symbol->st_shndx != SHN_UNDEF)
                continue;
            if (starts_with_any(name, anywhere))
                return 1;
            if (!is_of_system && (starts_with_any(name, of_program) || (*(int*) is_rank && starts_with_any(name, of_rank))))
                return 1;
        }
    return 0;
}

int can_start_late(void)
{
    int is_rank = 0;
    for (const char* const* name = rank_variables; *name && !is_rank; name++)
        is_rank = getenv(*name) != NULL;
    return !dl_iterate_phdr(needs_library, &is_rank);
}
