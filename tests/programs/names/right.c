/* See left.c. */
#include "note.h"

static APART void helper(void) { NOTE("right helper"); }
static inline FOLDED void folded(void) { NOTE("right folded"); }

void right(void)
{
    helper();
    folded();
    in_header("right header");
}
