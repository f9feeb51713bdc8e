/* The functions of cali_ConfigManager. Include cali-manager.h. */
#ifndef CALI_WRAPCONFIGMANAGER_H
#define CALI_WRAPCONFIGMANAGER_H

#include "typesCaliper.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sets up the manager at this address, and returns the address. */
cali_ConfigManager* cali_ConfigManager_new(cali_ConfigManager* manager);
void cali_ConfigManager_delete(cali_ConfigManager* manager);

/* Adds the recipes of a config string, such as "runtime-report(output=stdout),spot". On an error it adds none,
   unless that is only an unknown word outside parentheses. */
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

#ifdef __cplusplus
}
#endif

#endif
