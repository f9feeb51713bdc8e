/* Each mark of C, in a function of its own. */
#include "marks.h"

int main(void)
{
    MARK_IN_C;
    return 0;
}
