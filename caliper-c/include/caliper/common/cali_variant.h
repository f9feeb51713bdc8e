/* A value of any type. A string or blob is not copied: the variant points to its bytes. */
#ifndef CALI_CALI_VARIANT_H
#define CALI_CALI_VARIANT_H

#include "cali_types.h"

#include <stdbool.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint64_t type_and_size; /* From the low end: 8 bits of type, and for bytes 24 of checksum and 32 of length. */
    union {
        uint64_t v_uint;
        bool v_bool;
        double v_double;
        int64_t v_int;
        cali_attr_type v_type;
        void* unmanaged_ptr;
        const void* unmanaged_const_ptr;
    } value;
} cali_variant_t;

#define CALI_VARIANT_TYPE_MASK 0xFF
#define CALI_VARIANT_HASH_MASK 0xFFFFFF00

/* The value in `size` bytes at `data`. Numbers may have 4 or 8. For CALI_TYPE_PTR, `data` is the value. */
cali_variant_t cali_make_variant(cali_attr_type type, const void* data, size_t size);

cali_variant_t cali_make_empty_variant(void);
cali_variant_t cali_make_variant_from_bool(bool value);
cali_variant_t cali_make_variant_from_int(int value);
cali_variant_t cali_make_variant_from_int64(int64_t value);
cali_variant_t cali_make_variant_from_uint(uint64_t value);
cali_variant_t cali_make_variant_from_double(double value);
cali_variant_t cali_make_variant_from_string(const char* value);
cali_variant_t cali_make_variant_from_type(cali_attr_type value);
cali_variant_t cali_make_variant_from_ptr(void* value);

bool cali_variant_is_empty(cali_variant_t variant);
cali_attr_type cali_variant_get_type(cali_variant_t variant);
size_t cali_variant_get_size(cali_variant_t variant);
const void* cali_variant_get_data(const cali_variant_t* variant);
void* cali_variant_get_ptr(cali_variant_t variant);

/* Conversions. One that is not possible gives 0, and sets `*ok` to false. `ok` may be NULL. */
int cali_variant_to_int(cali_variant_t variant, bool* ok);
int64_t cali_variant_to_int64(cali_variant_t variant, bool* ok);
uint64_t cali_variant_to_uint(cali_variant_t variant, bool* ok);
double cali_variant_to_double(cali_variant_t variant, bool* ok);
bool cali_variant_to_bool(cali_variant_t variant, bool* ok);
cali_attr_type cali_variant_to_type(cali_variant_t variant, bool* ok);

/* Orders by type and then by value, with the sign of strcmp. */
int cali_variant_compare(cali_variant_t left, cali_variant_t right);
bool cali_variant_eq(cali_variant_t left, cali_variant_t right);

/* Writes a variant as at most 20 bytes and returns their count, and the reverse, which adds the count to `*read`.
   The bytes of a string are not among them. */
size_t cali_variant_pack(cali_variant_t variant, unsigned char* buffer);
cali_variant_t cali_variant_unpack(const unsigned char* buffer, size_t* read, bool* ok);

#ifdef __cplusplus
}
#endif

#endif
