/* The Caliper release that this library matches. */
#ifndef CALIPER_CONFIG_H
#define CALIPER_CONFIG_H

#define CALIPER_MAJOR_VERSION 2
#define CALIPER_MINOR_VERSION 14
#define CALIPER_PATCH_VERSION 0
#define CALIPER_VERSION "2.14.0-rs.0.1.0"

/* The library finds MPI and Adiak at run time, so these depend on how the program is compiled. */
#ifdef __has_include
#if __has_include(<mpi.h>)
#define CALIPER_HAVE_MPI 1
#endif
#if __has_include(<adiak.h>)
#define CALIPER_HAVE_ADIAK 1
#endif
#endif

/* Every build has the sampler. */
#define CALIPER_HAVE_SAMPLER 1

/* Defined by this implementation, and not by LLNL's. */
#define CALIPER_IN_RUST 1

#endif
