/* Names blocks of memory for the services alloc and allocstats. The library never reads a block. */
#ifndef CALI_CALI_DATATRACKER_H
#define CALI_CALI_DATATRACKER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* GCC would warn of a block that has no values yet. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#define CALI_IMPL_UNREAD(position) __attribute__((__access__(__none__, position)))
#else
#define CALI_IMPL_UNREAD(position)
#endif

/* The block takes the place of any other that starts there. The label is copied. */
CALI_IMPL_UNREAD(1) void cali_datatracker_track(const void* start, const char* label, size_t bytes);
CALI_IMPL_UNREAD(1) void cali_datatracker_track_dimensional(const void* start, const char* label, size_t element_size,
                                                            const size_t* dimensions, size_t rank);
CALI_IMPL_UNREAD(1) void cali_datatracker_untrack(const void* start);

/* malloc and free, with the block tracked in between. */
void* cali_datatracker_allocate(const char* label, size_t bytes);
void* cali_datatracker_allocate_dimensional(const char* label, size_t element_size, const size_t* dimensions, size_t rank);
void cali_datatracker_free(void* start);

#ifdef __cplusplus
}
#endif

/* The label of a tracked block is the text of the first argument. */
#ifdef CALI_DISABLE
#define CALI_DATATRACKER_TRACK(start, bytes) (1 ? (void) 0 : ((void) (start), (void) (bytes)))
#define CALI_DATATRACKER_TRACK_DIMENSIONAL(start, element_size, dimensions, rank) \
    (1 ? (void) 0 : ((void) (start), (void) (element_size), (void) (dimensions), (void) (rank)))
#define CALI_DATATRACKER_UNTRACK(start) (1 ? (void) 0 : (void) (start))
#else
#define CALI_DATATRACKER_TRACK(start, bytes) cali_datatracker_track(start, #start, bytes)
#define CALI_DATATRACKER_TRACK_DIMENSIONAL(start, element_size, dimensions, rank) \
    cali_datatracker_track_dimensional(start, #start, element_size, dimensions, rank)
#define CALI_DATATRACKER_UNTRACK(start) cali_datatracker_untrack(start)
#endif

#define CALI_DATATRACKER_ALLOCATE(label, element_size, dimensions, rank) \
    cali_datatracker_allocate_dimensional(label, element_size, dimensions, rank)
#define CALI_DATATRACKER_FREE(start) cali_datatracker_free(start)

#endif
