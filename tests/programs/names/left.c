/* With right.c: static functions of one name in two files. It is also C++. */
#include "note.h"

void right(void);

static APART void helper(void) { NOTE("left helper"); }
static inline FOLDED void folded(void) { NOTE("left folded"); }
static APART void only_here(void) { NOTE("only here"); }

int main(void)
{
    helper();
    folded();
    only_here();
    in_header("left header");
    right();
    return 0;
}
