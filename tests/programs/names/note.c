/* Snapshots of addresses, so that their names can be tested without the chance that is in samples. */
#include <caliper/cali.h>

extern cali_id_t cali_class_symboladdress_attr_id;

/* Takes a snapshot with the attributes `label` and `pc`. */
void note_address(const char* label, const void* address)
{
    cali_init();
    cali_variant_t yes = cali_make_variant_from_bool(true);
    cali_id_t pc = cali_create_attribute_with_metadata("pc", CALI_TYPE_ADDR, CALI_ATTR_ASVALUE, 1,
                                                       &cali_class_symboladdress_attr_id, &yes);
    cali_variant_t value = cali_make_variant(CALI_TYPE_ADDR, &address, sizeof address);
    cali_begin_string_byname("label", label);
    cali_push_snapshot(CALI_SCOPE_THREAD, 1, &pc, &value);
    cali_end_byname("label");
}

/* The same for the place of the call. */
__attribute__((noinline)) void note(const char* label)
{
    note_address(label, (const char*) __builtin_return_address(0) - 1);
}
