/* Numbers in the file $CELLS, which a test program changes and a stand-in reports as those of its hardware. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static inline volatile uint64_t* cells(void)
{
    static volatile uint64_t* mapped;
    if (!mapped) {
        const int file = open(getenv("CELLS"), O_RDWR);
        mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
    }
    return mapped;
}
