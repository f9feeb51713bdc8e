/* The objects that C programs hold. Only the library changes their fields. */
#ifndef CALI_TYPESCALIPER_H
#define CALI_TYPESCALIPER_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct s_cali_Annotation {
    void* addr;
    int idtor;
} cali_Annotation;

typedef struct s_cali_BufferedRegionProfile {
    void* addr;
    int idtor;
} cali_BufferedRegionProfile;

typedef struct s_cali_ScopeAnnotation {
    void* addr;
    int idtor;
} cali_ScopeAnnotation;

typedef struct s_cali_ConfigManager {
    void* addr;
    int idtor;
} cali_ConfigManager;

/* Owns memory of the library. */
typedef struct s_cali_SHROUD_capsule_data {
    void* addr;
    int idtor;
} cali_SHROUD_capsule_data;

/* The `type` of every array that the library gives. */
#define SH_TYPE_OTHER 32

/* A message: `addr.ccharp` is a C string of `elem_len` bytes, which `cxx` owns. */
typedef struct s_cali_SHROUD_array {
    cali_SHROUD_capsule_data cxx;
    union {
        const void* base;
        const char* ccharp;
    } addr;
    int type;
    size_t elem_len;
    size_t size;
    int rank;
    long shape[7];
} cali_SHROUD_array;

void cali_SHROUD_memory_destructor(cali_SHROUD_capsule_data* capsule);

#ifdef __cplusplus
}
#endif

#endif
