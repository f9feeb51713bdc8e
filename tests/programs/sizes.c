/* sizes WHAT COUNT: makes COUNT of one thing inside the region "main". WHAT is one of:
     names       regions
     globals     globals
     attributes  attributes, each of which is set twice and then read
     iterations  iterations of a loop
     moves       the same, while an attribute outside the loop is set in each */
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

static void attributes(int count)
{
    char name[32];
    for (int i = 0; i < 2 * count; i++) {
        snprintf(name, sizeof name, "parameter%d", i % count);
        cali_set_int_byname(name, i);
        if (cali_variant_to_int(cali_get(cali_find_attribute(name)), NULL) != i)
            abort();
    }
}

static void iterations(int count, int moves)
{
    const cali_id_t step = cali_create_attribute("step", CALI_TYPE_INT, CALI_ATTR_DEFAULT);
    cali_set_int(step, -1);
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int i = 0; i < count; i++) {
        CALI_MARK_ITERATION_BEGIN(steps, i);
        if (moves)
            cali_set_int(step, i);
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
    else if (!strcmp(argv[1], "attributes"))
        attributes(count);
    else if (!strcmp(argv[1], "iterations") || !strcmp(argv[1], "moves"))
        iterations(count, argv[1][0] == 'm');
    else
        return 2;
    CALI_MARK_END("main");
    return 0;
}
