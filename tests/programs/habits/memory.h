/* Part of habits.c: memory. */

#ifndef UNMARKED
static void endless(void)
{
    const cali_id_t number = cali_create_attribute("number", CALI_TYPE_INT, CALI_ATTR_ASVALUE);
    char name[48];
    BEGIN("main");
    mark("work", 1);
    for (int round = 0; round < atoi(getenv("ROUNDS")); round++) {
        snprintf(name, sizeof name, "name%d", round);
        if (is(argument, "regions"))
            BEGIN(name), mark("inner", 1), cali_end(cali_region_attr_id);
        else if (is(argument, "depth"))
            BEGIN("deeper");
        else if (is(argument, "values"))
            cali_set_string_byname("request", name);
        else if (is(argument, "replaced"))
            BEGIN("old"), cali_set_string(cali_region_attr_id, name), cali_end(cali_region_attr_id);
        else if (is(argument, "attributes"))
            cali_begin_int_byname(name, round), cali_end_byname(name);
        else if (is(argument, "keys"))
            cali_set_int(number, round);
    }
    if (is(argument, "depth"))
        for (int round = 0; round < atoi(getenv("ROUNDS")); round++)
            END("deeper");
    if (is(argument, "values"))
        cali_end_byname("request");
    mark("work", 1);
    END("main");
}
#endif

static void use_up_memory(void)
{
    mark("work", 200000);
    setrlimit(RLIMIT_AS, &(struct rlimit) { 1 << 20, 1 << 20 });
    for (int round = 0; round < 100; round++)
        mark_numbered("late", round);
}
