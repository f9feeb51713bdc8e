/* passing SCENARIO: calls that go through a trampoline, with more arguments than any CPU has registers for. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void formats(void)
{
    int    n[9];
    double x;
    FILE*  file = fopen("numbers.txt", "w+");
    CALI_MARK_BEGIN("formats");
    fprintf(file, "%d %d %d %d %d %d %d %d %d %g %g %g %g %g %g %g %g %g %Lg %s\n", 1, 2, 3, 4, 5, 6, 7, 8, 9, .1, .2, .3, .4, .5, .6,
            .7, .8, .9, 2.5L, "end");
    rewind(file);
    if (fscanf(file, "%d%d%d%d%d%d%d%d%d%lf", n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, &x) == 10)
        printf("%d %d %g\n", n[0], n[8], x);
    CALI_MARK_END("formats");
}

static void replace(const char* program)
{
    CALI_WRAP_STATEMENT("before", (void) 0);
    printf("%d\n", execlp("no-such-program", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", (char*) NULL) == -1 && errno == ENOENT);
    fflush(stdout);
    execle(program, "passing", "echo", "1", "2", "3", "4", "5", "6", "7", "8", (char*) NULL, (char*[]) { "LAST=9", NULL });
}

/* LLVM's runtime gets each shared variable as an argument. GCC's gets eight for such a loop. */
static void share(void)
{
    int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, sums[2] = { 0 }, turns[40] = { 0 }, total = 0;
    CALI_MARK_BEGIN("outer");
#pragma omp parallel num_threads(2)
    {
        CALI_WRAP_STATEMENT("odd", __atomic_fetch_add(sums, a + b + c + d + e + f + g + h + i, __ATOMIC_RELAXED));
    }
#pragma omp parallel num_threads(2)
    {
        CALI_WRAP_STATEMENT("even", __atomic_fetch_add(sums + 1, a + b + c + d + e + f + g + i, __ATOMIC_RELAXED));
    }
#pragma omp parallel for schedule(dynamic, 2) num_threads(2)
    for (int turn = 1; turn < 40; turn += 3) {
        CALI_WRAP_STATEMENT("loop", turns[turn] = turn);
    }
    CALI_MARK_END("outer");
    for (int turn = 0; turn < 40; turn++)
        total += turns[turn];
    printf("%d %d %d\n", sums[0], sums[1], total);
}

int main(int count, char** arguments)
{
    if (!strcmp(arguments[1], "formats"))
        formats();
    else if (!strcmp(arguments[1], "replace"))
        replace(arguments[0]);
    else if (!strcmp(arguments[1], "share"))
        share();
    else
        printf("%d %s %s\n", count, arguments[count - 1], environ[0]);
    return 0;
}
