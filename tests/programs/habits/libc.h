/* Part of habits.c: the C library's state. */

static void set_time_zone(void)
{
    const time_t epoch = 0;
    struct tm local;
    mark("work", 1);
    setenv("TZ", "JST-9", 1);
    printf("hour %d, locale %s, random %d\n", localtime_r(&epoch, &local)->tm_hour, setlocale(LC_ALL, NULL), rand());
}
