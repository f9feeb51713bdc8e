/* What binfmt_misc starts for a program of another CPU. Tests give their programs a bare environment, which leaves no
 * other way to pass QEMU its options. It is linked statically, so that LD_PRELOAD reaches only the program. */
#include <string.h>
#include <unistd.h>

/* The arguments are the program's file, and then all its own. */
int main(int count, char** arguments)
{
    char* const start[] = { EMULATOR, "-0", arguments[2], arguments[1] };
    char*       all[sizeof start / sizeof *start + count];
    memcpy(all, start, sizeof start);
    memcpy(all + sizeof start / sizeof *start, arguments + 3, (count - 2) * sizeof *all);
    return execv(all[0], all);
}
