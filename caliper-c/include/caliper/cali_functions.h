/* The functions of the C API. Include cali.h.

   Each may be called on any thread and at any time, and keeps errno. Strings are copied. A null pointer, an invalid
   id or an end that fits no begin gets one warning, and measuring goes on. */
#ifndef CALI_CALI_FUNCTIONS_H
#define CALI_CALI_FUNCTIONS_H

#include "cali_definitions.h"
#include "common/cali_variant.h"

/* Calls skip the linker's stub, which is a tenth of the cost of a mark that nobody measures. */
#if defined(__has_attribute) && !defined(__CUDACC__)
#if __has_attribute(noplt)
#define CALI_IMPL_HOT __attribute__((noplt))
#endif
#endif
#ifndef CALI_IMPL_HOT
#define CALI_IMPL_HOT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Start-up */

/* Starts the library and the channels that the environment configures. The first annotation does this too. */
void cali_init(void);
int cali_is_initialized(void);
const char* cali_caliper_version(void);

/* Stop collecting, in every channel and on every thread, and go on. The time in between is charged to no region.
   Calls do not nest. */
void cali_pause(void);
void cali_resume(void);

/* Settings such as CALI_SERVICES_ENABLE, to be given before the library starts. The user can change a preset. */
void cali_config_preset(const char* name, const char* value);
void cali_config_set(const char* name, const char* value);
void cali_config_allow_read_env(int allow);

/* Regions. The macros of cali_macros.h do the same a little faster. */

CALI_IMPL_HOT void cali_begin_region(const char* name);
CALI_IMPL_HOT void cali_end_region(const char* name);
void cali_begin_phase(const char* name);
void cali_end_phase(const char* name);
void cali_begin_comm_region(const char* name);
void cali_end_comm_region(const char* name);

/* The name of the innermost region of any kind. It is never freed. */
const char* cali_get_current_region_or(const char* otherwise);

/* Contexts, which put the work of a thread pool under the region that submitted it. Take the context there, and
   enter it where the work runs. Until it is left, the thread's new regions and its time lie inside those of the context,
   and the regions that it has open are set aside. Calls nest.

   A context needs no freeing, stays valid after its regions have ended, and can be entered by any number of threads of
   the process at once. 0 is the one outside all regions. */

typedef uint64_t cali_context_t;

cali_context_t cali_current_context(void);
void cali_enter_context(cali_context_t context);
void cali_leave_context(void);

/* Attributes. If the name is taken, creating one gives the attribute that has it. */

cali_id_t cali_create_attribute(const char* name, cali_attr_type type, int properties);
cali_id_t cali_create_attribute_with_metadata(const char* name, cali_attr_type type, int properties, int count,
                                              const cali_id_t keys[], const cali_variant_t values[]);
cali_id_t cali_make_loop_iteration_attribute(const char* loop_name);
cali_id_t cali_find_attribute(const char* name); /* CALI_INV_ID if there is none */
const char* cali_attribute_name(cali_id_t attribute);
cali_attr_type cali_attribute_type(cali_id_t attribute);
int cali_attribute_properties(cali_id_t attribute);

extern cali_id_t cali_region_attr_id, cali_loop_attr_id, cali_phase_attr_id;
extern cali_id_t cali_annotation_attr_id, cali_function_attr_id, cali_statement_attr_id;

/* Values. A begin adds one inside the attribute's present value, an end removes it, and a set replaces it. */

void cali_begin(cali_id_t attribute); /* The value is true. */
CALI_IMPL_HOT void cali_begin_int(cali_id_t attribute, int value);
void cali_begin_double(cali_id_t attribute, double value);
void cali_begin_string(cali_id_t attribute, const char* value);
CALI_IMPL_HOT void cali_end(cali_id_t attribute);
void cali_safe_end_string(cali_id_t attribute, const char* value); /* Ends this very value. */
void cali_set(cali_id_t attribute, const void* data, size_t size);
void cali_set_int(cali_id_t attribute, int value);
void cali_set_double(cali_id_t attribute, double value);
void cali_set_string(cali_id_t attribute, const char* value);

/* The innermost value, or an empty variant. The bytes of a string are never freed. */
cali_variant_t cali_get(cali_id_t attribute);

/* The same by the attribute's name. It is created if it is new; by a set, as CALI_ATTR_UNALIGNED. */

void cali_begin_byname(const char* attribute);
void cali_begin_int_byname(const char* attribute, int value);
void cali_begin_double_byname(const char* attribute, double value);
void cali_begin_string_byname(const char* attribute, const char* value);
void cali_end_byname(const char* attribute);
void cali_set_int_byname(const char* attribute, int value);
void cali_set_double_byname(const char* attribute, double value);
void cali_set_string_byname(const char* attribute, const char* value);

/* Facts about the whole run, such as its problem size. */

void cali_set_global_int_byname(const char* attribute, int value);
void cali_set_global_uint_byname(const char* attribute, uint64_t value);
void cali_set_global_double_byname(const char* attribute, double value);
void cali_set_global_string_byname(const char* attribute, const char* value);

/* Channels */

typedef struct _cali_configset_t* cali_configset_t;

/* Settings for a channel, from name and value pairs that end with { NULL, NULL }. `pairs` may be NULL. */
cali_configset_t cali_create_configset(const char* pairs[][2]);
void cali_configset_set(cali_configset_t settings, const char* name, const char* value);
void cali_delete_configset(cali_configset_t settings);

/* `flags` are of cali_channel_opt. */
cali_id_t cali_create_channel(const char* name, int flags, cali_configset_t settings);
void cali_delete_channel(cali_id_t channel); /* Drops what has not been written. */
void cali_activate_channel(cali_id_t channel);
void cali_deactivate_channel(cali_id_t channel);
int cali_channel_is_active(cali_id_t channel);
cali_variant_t cali_channel_get(cali_id_t channel, cali_id_t attribute); /* From the channel's own blackboard. */

/* Writes one channel's output, or that of all that the environment configured. `options` are of cali_flush_opt. */
void cali_channel_flush(cali_id_t channel, int options);
void cali_flush(int options);

/* Snapshots */

/* Takes one with `count` extra values, in every active channel or in one. */
void cali_push_snapshot(int scope, int count, const cali_id_t attributes[], const cali_variant_t values[]);
void cali_channel_push_snapshot(cali_id_t channel, int scope, int count, const cali_id_t attributes[],
                                const cali_variant_t values[]);

/* Takes one for the caller. Returns the bytes that it needs, or 0 if none could be taken. If that is more than `size`,
   the buffer holds an empty snapshot. The bytes mean something only in this process. */
size_t cali_channel_pull_snapshot(cali_id_t channel, int scope, size_t size, unsigned char* buffer);

/* Gets a snapshot's values, innermost first, until it returns 0. */
typedef int (*cali_entry_proc_fn)(void* context, cali_id_t attribute, cali_variant_t value);

/* Each of these reads a pulled snapshot, and adds its length to `*read` unless that is NULL. */
void cali_unpack_snapshot(const unsigned char* buffer, size_t* read, cali_entry_proc_fn visit, void* context);
cali_variant_t cali_find_first_in_snapshot(const unsigned char* buffer, cali_id_t attribute, size_t* read);
void cali_find_all_in_snapshot(const unsigned char* buffer, cali_id_t attribute, size_t* read,
                               cali_entry_proc_fn visit, void* context);

#ifdef __cplusplus
}
#endif

#endif
