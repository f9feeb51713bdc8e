/* host STEP...: takes a snapshot in a static function after these steps.
     cd DIR           changes the working directory
     sh COMMAND       runs a command
     load FILE LABEL  loads library.c and calls it
     unload           unloads that
     flush            writes the output, and takes a snapshot of the library's entry
     odd              takes snapshots of code that is no ordinary function
     memfd FILE       runs a copy of a program that is only in memory */
#define _GNU_SOURCE
#include "note.h"

#include <caliper/cali.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static APART void work(void) { NOTE("work"); NOTE("work again"); }

static int in_memory(const char* path)
{
    int copy = memfd_create("copy", 0);
    return sendfile(copy, open(path, O_RDONLY), NULL, 1 << 30) > 0 ? copy : -1;
}

#ifndef STATIC
__asm__(".text\n.type bare, @function\nbare: nop\nnop\nret\n.size bare, . - bare");

static void odd(void)
{
    const char *stub, *bare;
#ifdef __aarch64__
    /* Only a branch can name a stub. */
    const int* branch;
    __asm__("adr %0, 1f\nadr %1, bare\nb 2f\n1: b getppid\n2:" : "=r"(branch), "=r"(bare));
    stub = (const char*) (branch + ((int) ((unsigned) *branch << 6) >> 6) + 1);
    const char* const in_vdso = "__kernel_clock_getres";
#else
    __asm__("lea getppid@plt(%%rip), %0\nlea bare(%%rip), %1" : "=r"(stub), "=r"(bare));
    const char* const in_vdso = "__vdso_getcpu";
#endif
    note_address("stub", stub);
    note_address("no FDE", bare + 1);
    note_address("generated", mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    note_address("vdso", dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), in_vdso));
}

static void* load(const char* path, const char* label)
{
    void* library = dlopen(path, RTLD_NOW);
    if (!library)
        abort();
    ((void (*)(const char*)) dlsym(library, "exported"))(label);
    return library;
}
#endif

int main(int argc, char** argv)
{
    __attribute__((unused)) void* library = NULL;
    for (int next = 1; next < argc;) {
        const char* step = argv[next++];
        if (!strcmp(step, "cd") && chdir(argv[next++]))
            abort();
        if (!strcmp(step, "sh") && system(argv[next++]))
            abort();
        if (!strcmp(step, "memfd"))
            return fexecve(in_memory(argv[next]), (char*[]) { "other", NULL }, environ);
#ifndef STATIC
        if (!strcmp(step, "odd"))
            odd();
        if (!strcmp(step, "flush")) {
            cali_flush(0);
            note_address("entry", dlsym(library, "exported"));
        }
        if (!strcmp(step, "unload"))
            dlclose(library);
        if (!strcmp(step, "load")) {
            library = load(argv[next], argv[next + 1]);
            next += 2;
        }
#endif
    }
    work();
    return 0;
}
