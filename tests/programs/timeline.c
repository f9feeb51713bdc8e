/* One of each thing that a timeline shows, apart from messages. */
#include <caliper/cali.h>

int main(void)
{
    const cali_id_t residual = cali_create_attribute("residual", CALI_TYPE_DOUBLE, CALI_ATTR_ASVALUE);
    const cali_id_t method = cali_create_attribute("method", CALI_TYPE_STRING, CALI_ATTR_DEFAULT);
    cali_begin_string(method, "multigrid");
    CALI_MARK_LOOP_BEGIN(steps, "steps");
    for (int step = 0; step < 3; step++) {
        CALI_MARK_ITERATION_BEGIN(steps, step);
        CALI_MARK_BEGIN("solve");
        cali_set_double(residual, 1.0 / (1 << step));
        CALI_MARK_END("solve");
        CALI_MARK_ITERATION_END(steps);
    }
    CALI_MARK_LOOP_END(steps);
    cali_end(method);
    CALI_MARK_BEGIN("=1+1, \"Größe\"\n\\");
    CALI_MARK_END("=1+1, \"Größe\"\n\\");
    return 0;
}
