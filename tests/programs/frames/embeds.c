/* Loads the library of Python that it is given, and calls a function of Python from one of its own. */
#include <dlfcn.h>
#include <stdio.h>

static __attribute__((noinline)) int run_script(void *python)
{
    int (*run)(const char *) = (int (*)(const char *))dlsym(python, "PyRun_SimpleString");
    return run("def script():\n sum(range(10_000_000))\nscript()") != 0;
}

int main(int count, char **arguments)
{
    void *python = count > 1 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!python)
        return puts(dlerror());
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    return run_script(python) + ((int (*)(void))dlsym(python, "Py_FinalizeEx"))();
}
