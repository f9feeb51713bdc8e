/* Two parallel regions of OpenMP in one function. */
#include "note.h"

int main(void)
{
#pragma omp parallel num_threads(1)
    NOTE("first");
#pragma omp parallel num_threads(1)
    NOTE("second");
    return 0;
}
