/* The plain functions behind caliper_mod are those of the C API. */
#include "cali.h"
