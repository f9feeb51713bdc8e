/* A JIT compiler in small: it copies a function to fresh memory, runs it there, and names it in /tmp/perf-PID.map.
   usage: jit CASE. It prints the path of its map. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

typedef void Code(long count, void *callee);
extern const char __start_template[], __stop_template[];

/* It calls a copy of itself if it is given one. */
static __attribute__((section("template"), noinline, used)) void count_up(long count, void *callee)
{
    if (callee)
        ((Code *)callee)(count, NULL);
    for (volatile long i = callee ? count : 0; i < count; i++) {}
}

static char path[64], *code;
static FILE *map;

/* Each copy has 256 bytes. */
static void name(int copy, const char *format) { fprintf(map, format, (unsigned long)code + 256 * copy); }

static __attribute__((noinline)) void run(int copy, int callee)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        ((Code *)(code + 256 * copy))(4000000, callee ? code + 256 * callee : NULL);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1e9 + now.tv_nsec - start.tv_nsec < 1e8);
    usleep(100000);
}

static void write_dump(void)
{
    struct { uint32_t magic, version, size, machine, padding, process; uint64_t time, flags; } header =
        { 0x4A695444, 1, sizeof header, 0, 0, getpid(), 0, 0 };
    struct { uint32_t kind, size; uint64_t time; uint32_t process, thread; uint64_t at[2], length, index; char name[16], code[8000]; }
        other = { .kind = 2, .size = sizeof other, .at = { (uintptr_t)code, (uintptr_t)code }, .length = 256, .name = "wrong" },
        load = other;
    load.kind = 0;
    strcpy(load.name, "julia_step_12");
    char file[64];
    snprintf(file, sizeof file, "jit-%d.dump", getpid());
    FILE *dump = fopen(file, "w+");
    fwrite(&header, sizeof header, 1, dump), fwrite(&other, sizeof other, 1, dump), fwrite(&load, sizeof load, 1, dump);
    fwrite(&other, sizeof other, 1, dump), fwrite(&load, 30, 1, dump), fflush(dump);
    mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fileno(dump), 0);
}

int main(int count, char **arguments)
{
    const char *which = count > 1 ? arguments[1] : "";
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int copy = 0; copy < 4; copy++)
        memcpy(code + 256 * copy, __start_template, __stop_template - __start_template);
    __builtin___clear_cache(code, code + 4096);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    puts(path);
    if (!(map = fopen(path, "w")))
        return 1;
    setbuf(map, NULL);
    if (!strcmp(which, "changes")) {
        name(0, "%lx 100 first\n"), run(0, 0);
        name(0, "%lx 100 second\n"), run(0, 0);
        run(1, 0), name(1, "%lx 100 late\n"), usleep(100000), name(1, "%lx 100 never run\n");
        name(2, "%lx 200 outer\n"), name(3, "%lx 100 inner\n"), run(2, 3);
    } else if (!strcmp(which, "rewritten")) {
        name(0, "%lx 100 first\n"), run(0, 0);
        map = freopen(path, "w", map);
        name(1, "%lx 100 second of a longer file\n"), fflush(map), run(1, 0);
    } else if (!strcmp(which, "odd")) {
        fprintf(map, "\n \nzz 10 bad\n10\nffffffffffffffff ff wraps\n%9000s\n\xff\xfe%c\n", "long", 0);
        name(0, "0x%016lx 0x0000000000000100 void a.B.c(int, long)\r\n"), name(0, "%lx 0 empty\n"), name(0, "%lx 100\n");
        name(1, "%lx\t100  JS:*step /my app/main.js:12:5\n"), name(2, "%lx 100 no end \xff");
        run(0, 0), run(1, 0), run(2, 0);
    } else if (!strcmp(which, "dump")) {
        write_dump(), run(0, 0);
    } else {
        name(0, "%lx 100 planted\n");
        struct timeval past[2] = { { 1000000000, 0 }, { 1000000000, 0 } };
        FILE *copy = fopen("copy.map", "w");
        fprintf(copy, "%lx 100 planted\n", (unsigned long)code), fclose(copy);
        int failed = !strcmp(which, "foreign") ? chown(path, 12345, -1)
            : !strcmp(which, "stale") ? utimes(path, past)
            : unlink(path) || (!strcmp(which, "link") ? symlink(realpath("copy.map", NULL), path) : mkfifo(path, 0600));
        if (failed)
            return 1;
        run(0, 0);
    }
    return 0;
}
