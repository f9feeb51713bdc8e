/* allocating COUNT: allocates so many blocks of varied sizes and lifetimes, from a few hundred call stacks. */
#include <stdint.h>
#include <stdlib.h>

enum { BRIEF = 64, LASTING = 1 << 16, DEPTH = 7 };

static uint64_t state = 1;
static char*    blocks[BRIEF + LASTING];

static uint64_t draw(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

/* Nine in ten have up to 256 bytes, nearly all others up to 8 KiB, and one in a thousand up to 512 KiB. */
static size_t draw_size(void)
{
    const uint64_t kind = draw() % 1000;
    return 1 + draw() % (kind == 0 ? 512 << 10 : kind < 100 ? 8 << 10 : 256);
}

__attribute__((noinline)) static void replace_block(void)
{
    char** const   place = &blocks[draw() % 8 ? draw() % BRIEF : BRIEF + draw() % LASTING];
    const uint64_t way   = draw() % 16;
    if (way == 0) {
        *place = realloc(*place, draw_size());
    } else {
        free(*place);
        *place = way == 1 ? calloc(1, draw_size()) : malloc(draw_size());
    }
    **place = 1;
}

/* The bits of the path choose among two calls at each depth. */
__attribute__((noinline)) static void descend(int depth, uint64_t path)
{
    if (depth == 0) {
        replace_block();
    } else if (path & 1) {
        descend(depth - 1, path >> 1);
        __asm__ volatile("nop");
    } else {
        descend(depth - 1, path >> 1);
    }
    __asm__ volatile("");
}

int main(int argc, char** argv)
{
    for (long count = argc > 1 ? atol(argv[1]) : 0; count > 0; count--)
        descend(DEPTH, draw());
}
