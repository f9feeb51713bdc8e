/* A region that a C program ends without naming it again. */
#ifndef CALI_WRAPSCOPEANNOTATION_H
#define CALI_WRAPSCOPEANNOTATION_H

#include "typesCaliper.h"

#ifdef __cplusplus
extern "C" {
#endif

cali_ScopeAnnotation* cali_ScopeAnnotation_begin(const char* name, cali_ScopeAnnotation* region);
void cali_ScopeAnnotation_end(cali_ScopeAnnotation* region);

#ifdef __cplusplus
}
#endif

#endif
