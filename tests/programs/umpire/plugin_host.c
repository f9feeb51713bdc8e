/* Runs the main function of a library between two regions, and closes the library before the second. */
#include <caliper/cali.h>

#include <dlfcn.h>

int main(int argc, char** argv)
{
    CALI_MARK_BEGIN("before");
    CALI_MARK_END("before");
    void* plugin = dlopen(argv[argc - 1], RTLD_LAZY | RTLD_LOCAL);
    ((int (*)(int, char**)) dlsym(plugin, "main"))(1, argv);
    dlclose(plugin);
    CALI_MARK_BEGIN("after");
    CALI_MARK_END("after");
    return 0;
}
