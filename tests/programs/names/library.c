/* An exported function, and after it two static ones. NAME is that of the last. */
#include "note.h"

#ifndef NAME
#define NAME original
#endif

static void behind(const char* label);
static void NAME(const char* label);

void exported(const char* label)
{
    NOTE("exported");
    behind("behind");
    NAME(label);
    NOTE("exported again");
}

static APART void behind(const char* label) { NOTE(label); NOTE("behind again"); }
static APART void NAME(const char* label) { NOTE(label); }
