/* Checks at compile time that a stand-in declares something as its vendor does. */
#include <stddef.h>

#define SAME(ours, theirs) _Static_assert((long) (ours) == (long) (theirs), #ours " is not " #theirs)
#define SAME_FIELD(ours, field, theirs, their_field)                     \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field)); \
    SAME(sizeof((struct ours*) 0)->field, sizeof((theirs*) 0)->their_field)
