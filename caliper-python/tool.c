/* A wheel cannot hold links. So each tool but cali-query is this program, which runs its neighbour cali-query under the name TOOL. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** arguments)
{
    char path[PATH_MAX + sizeof "cali-query"] = "/proc/self/exe", own[PATH_MAX];
    if (count > 0 && realpath(path, own)) {
        *strrchr(own, '/') = 0;
        snprintf(path, sizeof path, "%s/cali-query", own);
        arguments[0] = TOOL;
        execv(path, arguments);
    }
    fprintf(stderr, TOOL ": cannot run %s: %m\n", path);
    return 127;
}
