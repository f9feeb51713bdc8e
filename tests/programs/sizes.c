/* sizes WHAT COUNT: makes COUNT of one thing inside the region "main". WHAT is names, globals or iterations. */
#include <caliper/cali.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void names(int count)
{
    char name[32];
    for (int i = 0; i < count; i++) {
        snprintf(name, sizeof name, "region%d", i);
        CALI_MARK_BEGIN(name);
        CALI_MARK_END(name);
    }
}

static void globals(int count)
{
    char name[32];
    for (int i = 0; i < count; i++) {
        snprintf(name, sizeof name, "parameter%d", i);
        cali_set_global_int_byname(name, i);
    }
}

static void iterations(int count)
{
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int i = 0; i < count; i++) {
        CALI_MARK_ITERATION_BEGIN(steps, i);
        CALI_MARK_ITERATION_END(steps);
    }
    CALI_MARK_LOOP_END(steps);
}

int main(int argc, char** argv)
{
    if (argc != 3)
        return 2;
    const int count = atoi(argv[2]);
    CALI_MARK_BEGIN("main");
    if (!strcmp(argv[1], "names"))
        names(count);
    else if (!strcmp(argv[1], "globals"))
        globals(count);
    else if (!strcmp(argv[1], "iterations"))
        iterations(count);
    else
        return 2;
    CALI_MARK_END("main");
    return 0;
}
