/* A library that leaks one block, and frees another when the program ends. */
#include <stdlib.h>

static void *volatile leaked, *volatile freed;

void from_plugin(void)
{
    leaked = malloc(1234);
    freed  = malloc(5000);
}

__attribute__((destructor)) static void finish(void) { free(freed); }
