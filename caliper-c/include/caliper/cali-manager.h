/* Runs the recipes that config strings name, as CALI_CONFIG does, under the program's control.

   One thread uses a manager at a time. A manager that was started and never flushed writes when it is deleted, or
   when the program ends. C++ programs also get cali::ConfigManager. */
#ifndef CALI_CALI_MANAGER_H
#define CALI_CALI_MANAGER_H

#include "cali_impl.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct s_cali_ConfigManager {
    void* addr;
    int idtor;
} cali_ConfigManager;

/* Owns memory of the library. */
typedef struct s_cali_SHROUD_capsule_data {
    void* addr;
    int idtor;
} cali_SHROUD_capsule_data;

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

/* Sets up the manager at this address, and returns the address. */
cali_ConfigManager* cali_ConfigManager_new(cali_ConfigManager* manager);
void cali_ConfigManager_delete(cali_ConfigManager* manager);

/* Adds the recipes of a config string, such as "runtime-report(output=stdout),spot". On an error it adds none. */
void cali_ConfigManager_add(cali_ConfigManager* manager, const char* config);

/* Whether any call has failed, and the latest one's message. Free that with cali_SHROUD_memory_destructor. */
bool cali_ConfigManager_error(cali_ConfigManager* manager);
void cali_ConfigManager_error_msg_bufferify(cali_ConfigManager* manager, cali_SHROUD_array* message);

/* Gives an option a value for all recipes that are added from now on, or for those of one name. */
void cali_ConfigManager_set_default_parameter(cali_ConfigManager* manager, const char* option, const char* value);
void cali_ConfigManager_set_default_parameter_for_config(cali_ConfigManager* manager, const char* recipe,
                                                         const char* option, const char* value);

/* Defines recipes and options from JSON. */
void cali_ConfigManager_add_config_spec(cali_ConfigManager* manager, const char* json);
void cali_ConfigManager_add_option_spec(cali_ConfigManager* manager, const char* json);

void cali_ConfigManager_start(cali_ConfigManager* manager);
void cali_ConfigManager_stop(cali_ConfigManager* manager);  /* The data stays. */
void cali_ConfigManager_flush(cali_ConfigManager* manager); /* Writes the output, and goes on measuring. */

/* What cali::ConfigManager is made of. Programs do not call these themselves. */
typedef void cali_impl_question(cali_ConfigManager* manager, const char* text, cali_impl_sink sink, void* context);
cali_impl_question cali_impl_manager_add_with_extra, cali_impl_manager_check, cali_impl_manager_check_with_extra,
    cali_impl_manager_recipes, cali_impl_manager_description, cali_impl_manager_documentation;
void cali_impl_manager_load(cali_ConfigManager* manager, const char* file);

#ifdef __cplusplus
}

extern "C++" {
#include "ConfigManager.h"
}
#endif

#endif
