/* For MPI programs. To be measured they need nothing of this: the library finds MPI by itself. */
#ifndef CALI_CALI_MPI_H
#define CALI_CALI_MPI_H

#include <mpi.h>

#ifdef __cplusplus
/* cali::aggregate_over_mpi and cali::collective_flush */
extern "C++" {
#include "reader/ImplMpi.h"
}

extern "C" {
#endif

/* The same as cali_init. Before MPI_Init, it makes sure that all calls to MPI are seen. */
void cali_mpi_init(void);

#ifdef __cplusplus
}
#endif

#endif
