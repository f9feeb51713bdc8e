/* What cali::ConfigManager is made of. Programs do not call these themselves. */
#ifndef CALI_CALI_IMPL_MANAGER_H
#define CALI_CALI_IMPL_MANAGER_H

#include "cali_impl.h"
#include "wrapConfigManager.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void cali_impl_question(cali_ConfigManager* manager, const char* text, cali_impl_sink sink, void* context);
cali_impl_question cali_impl_manager_recipes, cali_impl_manager_description, cali_impl_manager_documentation;

/* Each defines recipes from JSON, for one manager or for all, and answers with their names. */
cali_impl_question cali_impl_manager_define;
void cali_impl_define_global(const char* spec, bool has_controller, cali_impl_sink sink, void* context);

void cali_impl_manager_load(cali_ConfigManager* manager, const char* file);
void cali_impl_manager_fail(cali_ConfigManager* manager, const char* message);
void cali_impl_warn(const char* message);

/* One recipe of a config string, with its options. */
typedef struct cali_impl_recipe cali_impl_recipe;

/* With KEEP_KNOWN, an unknown word does not fail the rest. It becomes the manager's error, or with ONLY_WARN a warning. */
enum { CALI_IMPL_ALLOW_EXTRA = 1, CALI_IMPL_ONLY_CHECK = 2, CALI_IMPL_KEEP_KNOWN = 4, CALI_IMPL_ONLY_WARN = 8 };

/* Gives `take` each recipe, and `sink` the names and values that are no option. If it fails, `sink` gets the cause. */
bool cali_impl_manager_read(cali_ConfigManager* manager, const char* config, int flags,
                            void (*take)(void* recipes, cali_impl_recipe* recipe), void* recipes, cali_impl_sink sink,
                            void* texts);

/* The answer is a text, a list, or names and values in turn. Only the clauses depend on `level`. */
typedef enum {
    CALI_IMPL_NAME,
    CALI_IMPL_OPTIONS,
    CALI_IMPL_ENABLED_OPTIONS,
    CALI_IMPL_OWN_SETTINGS,
    CALI_IMPL_OPTION_SETTINGS,
    CALI_IMPL_SETTINGS,
    CALI_IMPL_GLOBALS,
    CALI_IMPL_CLAUSES
} cali_impl_topic;

void cali_impl_recipe_tell(const cali_impl_recipe* recipe, cali_impl_topic topic, const char* level, cali_impl_sink sink,
                           void* context);
cali_id_t cali_impl_recipe_create(const cali_impl_recipe* recipe); /* Returns its channel. */
void cali_impl_recipe_flush(const cali_impl_recipe* recipe);
void cali_impl_recipe_release(cali_impl_recipe* recipe);

#ifdef __cplusplus
}
#endif

#endif
