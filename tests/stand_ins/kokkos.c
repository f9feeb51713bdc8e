/* kokkos STEP...: calls the tool in KOKKOS_TOOLS_LIBS as Kokkos does from release 3.6 on. A step is one of:
   init       Kokkos::initialize without the command line, so with the words of KOKKOS_TOOLS_ARGS, if any
   init=ARGS  the same with --kokkos-tools-args=ARGS
   kernel     a parallel_for with the name "fill"
   finalize   Kokkos::finalize, after two fences
   atexit     the same in an exit handler */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* tool;

#define CALL(name, parameters) ((void(*) parameters) dlsym(tool, "kokkosp_" #name))

static void parse(const char* arguments)
{
    char *text = strdup(arguments), *words[64];
    int count = 0;
    for (char* rest = text; (words[count] = strtok(rest, " \t")); rest = NULL)
        count++;
    if (count)
        CALL(parse_args, (int, char**))(count, words);
    free(text);
}

static void initialize(const char* arguments)
{
    tool = dlopen(getenv("KOKKOS_TOOLS_LIBS"), RTLD_NOW | RTLD_GLOBAL);
    CALL(init_library, (int, uint64_t, uint32_t, void*))(0, 20211015, 0, NULL);
    parse(arguments ? arguments : "");
    parse(arguments ? arguments : "kokkos_tools_impl_unset_option");
}

static void finalize(void)
{
    for (uint64_t id = 0; id < 2; id++) {
        CALL(begin_fence, (const char*, uint32_t, uint64_t*))("fence", 0, &(uint64_t) { 0 });
        CALL(end_fence, (uint64_t))(id);
    }
    CALL(finalize_library, (void))();
}

int main(int argc, char** argv)
{
    for (char** step = argv + 1; step < argv + argc; step++) {
        char line[4096];
        if (!strcmp(*step, "init")) {
            initialize(getenv("KOKKOS_TOOLS_ARGS"));
        } else if (!strncmp(*step, "init=", 5)) {
            const int length = strlen(*step + 5);
            snprintf(line, sizeof line, "%s %.*s", argv[0], length - ((*step)[4 + length] == '"'), *step + 5);
            initialize(line);
        } else if (!strcmp(*step, "kernel")) {
            CALL(begin_parallel_for, (const char*, uint32_t, uint64_t*))("fill", 0, &(uint64_t) { 0 });
            CALL(end_parallel_for, (uint64_t))(0);
        } else if (!strcmp(*step, "finalize")) {
            finalize();
        } else {
            atexit(finalize);
        }
    }
    return 0;
}
