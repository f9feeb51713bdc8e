/* cali::Annotation for C: the values of one attribute, which is created with the type of the first. */
#ifndef CALI_WRAPANNOTATION_H
#define CALI_WRAPANNOTATION_H

#include "typesCaliper.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each sets up the annotation at this address, and returns the address. */
cali_Annotation* cali_Annotation_new(const char* name, cali_Annotation* annotation);
cali_Annotation* cali_Annotation_new_with_properties(const char* name, int properties, cali_Annotation* annotation);
void cali_Annotation_delete(cali_Annotation* annotation);

void cali_Annotation_begin_int(cali_Annotation* annotation, int value);
void cali_Annotation_begin_string(cali_Annotation* annotation, const char* value);
void cali_Annotation_set_int(cali_Annotation* annotation, int value);
void cali_Annotation_set_string(cali_Annotation* annotation, const char* value);
void cali_Annotation_end(cali_Annotation* annotation);

#ifdef __cplusplus
}
#endif

#endif
