/* Calls the functions that have hooks, each kind in a region of its own, and prints all that it can see of them.
   -DPLUGIN builds libhooked_plugin.so, which the program finds by its own run path. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PLUGIN
void* volatile kept;

long plugin_work(int file)
{
    kept = malloc(5555);
    return write(file, "0123456789", 10);
}
#else
#include <caliper/cali.h>

#define SHOW(call) do { errno = 77; const long shown = (long) (call); note(#call, shown, errno); } while (0)

static char transcript[8192], buffer[4096];
static void* volatile block;
static volatile size_t too_much = SIZE_MAX / 2;

static void note(const char* call, long result, int error)
{
    const size_t used = strlen(transcript);
    snprintf(transcript + used, sizeof transcript - used, "%.40s = %ld, errno %d\n", call, result, error);
}

static void descriptors(void)
{
    struct iovec parts[] = { { buffer, 30 }, { buffer, 40 } };
    const int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0640);
    SHOW(file);
    SHOW(write(file, buffer, 1000));
    SHOW(pwrite(file, buffer, 200, 1000));
    SHOW(writev(file, parts, 2));
    SHOW(pread(file, buffer, 500, 0));
    SHOW(lseek(file, 1150, SEEK_SET));
    SHOW(read(file, buffer, 4096));
    SHOW(preadv(file, parts, 2, 0));
    SHOW(close(file));
    SHOW(read(file, buffer, 1));
    SHOW(openat(AT_FDCWD, "missing", O_RDONLY));
}

static void streams(void)
{
    FILE* file = fopen("text", "w+");
    double number = 0;
    SHOW(fprintf(file, "%.1f %d %d %d %d %d %d %s\n", 2.5, 1, 2, 3, 4, 5, 6, "end"));
    SHOW(fputs("second line\n", file) >= 0);
    SHOW(fwrite(buffer, 8, 100, file));
    rewind(file);
    SHOW(fscanf(file, "%lf", &number));
    SHOW(number * 10);
    SHOW(strlen(fgets(buffer, sizeof buffer, file)));
    SHOW(fread(buffer, 1, sizeof buffer, file));
    SHOW(fclose(file));
}

static void heap(void)
{
    void* aligned = NULL;
    SHOW((block = malloc(1000)) != NULL);
    SHOW(realloc(block, too_much) != NULL);
    SHOW((block = realloc(block, 3000)) != NULL);
    free(block);
    SHOW((block = calloc(10, 200)) != NULL);
    free(block);
    SHOW((uintptr_t) (block = aligned_alloc(256, 4096)) % 256);
    free(block);
    SHOW((uintptr_t) (block = memalign(64, 904)) % 64);
    free(block);
    SHOW(posix_memalign(&aligned, 128, 7000));
    free(block = aligned);
    SHOW((block = malloc(too_much)) != NULL);
}

static void library(void)
{
    const int file = open("/dev/null", O_WRONLY);
    for (int round = 0; round < 2; round++) {
        void* plugin = dlopen("libhooked_plugin.so", round ? RTLD_NOW : RTLD_LAZY);
        SHOW(((long (*)(int)) dlsym(plugin, "plugin_work"))(file));
        SHOW(dlsym(plugin, "missing") == NULL && strstr(dlerror(), "missing") != NULL);
        SHOW(dlclose(plugin));
    }
    Dl_info found;
    SHOW(dladdr(dlsym(RTLD_NEXT, "malloc"), &found) && strstr(found.dli_fname, "libc.so"));
    close(file);
}

static void note_cleanup(void* unused) { note("cleanup", unused == NULL, 0); }

static void* wait_for_input(void* file)
{
    char byte;
    pthread_cleanup_push(note_cleanup, NULL);
    SHOW(read(*(int*) file, &byte, 1));
    pthread_cleanup_pop(0);
    return NULL;
}

static void others(void)
{
    int ends[2], status = -1;
    pthread_t thread;
    void* result = NULL;
    SHOW(pipe(ends));
    pthread_create(&thread, NULL, wait_for_input, ends);
    usleep(30000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    SHOW((intptr_t) result);
    if (fork() == 0)
        _exit((block = malloc(10)) && write(ends[1], "x", 1) == 1 ? 5 : 6);
    wait(&status);
    SHOW(WEXITSTATUS(status));
}

/* Whether the part that the dynamic linker has protected is read-only. */
static int is_protected(struct dl_phdr_info* object, size_t size, void* answer)
{
    const int zero = open("/dev/zero", O_RDONLY);
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr)* header = &object->dlpi_phdr[index];
        char* last = (char*) ((object->dlpi_addr + header->p_vaddr + header->p_memsz) / 4096 * 4096 - 1);
        if (header->p_type == PT_GNU_RELRO)
            *(int*) answer = read(zero, last, 1) < 0;
    }
    close(zero);
    return size > 0;
}

__attribute__((destructor)) static void at_the_end(void)
{
    free(block = malloc(10));
    fputs(transcript, stdout);
}

#define IN_REGION(step) CALI_MARK_BEGIN(#step), step(), CALI_MARK_END(#step)

int main(void)
{
    int answer = -1;
    IN_REGION(descriptors);
    IN_REGION(streams);
    IN_REGION(heap);
    IN_REGION(library);
    IN_REGION(others);
    dl_iterate_phdr(is_protected, &answer);
    SHOW(answer);
    return 0;
}
#endif
