/* Runs the recipes that config strings name, as CALI_CONFIG does, under the program's control.

   One thread uses a manager at a time. A manager that was started and never flushed writes when it is deleted, or
   when the program ends. C++ programs also get cali::ConfigManager. */
#ifndef CALI_CALI_MANAGER_H
#define CALI_CALI_MANAGER_H

#include "wrapConfigManager.h"

#ifdef __cplusplus
extern "C++" {
#include "ConfigManager.h"
}
#endif

#endif
