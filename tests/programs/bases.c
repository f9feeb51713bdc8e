/* Loads the libraries of its arguments, and fails if /proc/self/maps names one of them before its base. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char** argv)
{
    for (int number = 1; number < argc; number++) {
        struct link_map* library = NULL;
        char line[4096] = "";
        unsigned long first = 0;
        void* handle = dlopen(argv[number], RTLD_LAZY);
        dlsym(handle, "exported");
        dlinfo(handle, RTLD_DI_LINKMAP, &library);
        FILE* maps = fopen("/proc/self/maps", "r");
        while (fgets(line, sizeof line, maps) && !strstr(line, argv[number])) {}
        if (sscanf(line, "%lx", &first) != 1 || first != library->l_addr || fclose(maps))
            return 1;
    }
}
