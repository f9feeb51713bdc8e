/* The annotation macros. Include cali.h. With CALI_DISABLE defined, they compile to nothing. */
#ifndef CALI_CALI_MACROS_H
#define CALI_CALI_MACROS_H

#include "cali_impl.h"

#ifdef __cplusplus
extern "C++" {
#include "Annotation.h"
}
#endif

#ifdef CALI_DISABLE
#include "cali_macros_disabled.h"
#else

/* A region. The end names it again. Each of these is an expression. */
#define CALI_MARK_BEGIN(name) cali_impl_mark_begin(CALI_IMPL_ANNOTATION, (name))
#define CALI_MARK_END(name) cali_impl_mark_end(CALI_IMPL_ANNOTATION, (name))

/* A region with the name of the function. Put the end before each return. */
#define CALI_MARK_FUNCTION_BEGIN cali_impl_mark_begin(CALI_IMPL_FUNCTION, __func__)
#define CALI_MARK_FUNCTION_END cali_impl_mark_end(CALI_IMPL_FUNCTION, __func__)

/* A large part of the program, which is still measured under level=phase. */
#define CALI_MARK_PHASE_BEGIN(name) cali_impl_mark_begin(CALI_IMPL_PHASE, (name))
#define CALI_MARK_PHASE_END(name) cali_impl_mark_end(CALI_IMPL_PHASE, (name))

/* A region of communication. */
#define CALI_MARK_COMM_REGION_BEGIN(name) cali_impl_mark_begin(CALI_IMPL_COMMUNICATION, (name))
#define CALI_MARK_COMM_REGION_END(name) cali_impl_mark_end(CALI_IMPL_COMMUNICATION, (name))

/* A region around one statement, which may be a declaration. */
#define CALI_WRAP_STATEMENT(name, ...)                                                                                 \
    cali_impl_mark_begin(CALI_IMPL_STATEMENT, (name));                                                                 \
    __VA_ARGS__;                                                                                                       \
    cali_impl_mark_statement_end()

/* A loop and its iterations. `id` is an identifier that ties them together. The begin is a declaration. */
#define CALI_MARK_LOOP_BEGIN(id, name) CALI_IMPL_UNUSED cali_id_t cali_iteration_of_##id = cali_impl_begin_loop(name)
#define CALI_MARK_LOOP_END(id) cali_impl_mark_loop_end()
#define CALI_MARK_ITERATION_END(id) cali_end(cali_iteration_of_##id)

#ifndef __cplusplus
#define CALI_MARK_ITERATION_BEGIN(id, number) cali_begin_int(cali_iteration_of_##id, (int) (number))
#else
#define CALI_MARK_ITERATION_BEGIN(id, number) cali_begin_int(cali_iteration_of_##id, static_cast<int>(number))

#define CALI_IMPL_JOIN(left, right) left##right
#define CALI_IMPL_NUMBERED(name, number) CALI_IMPL_JOIN(name, number)

/* Regions that end with the enclosing block. */
#define CALI_CXX_MARK_FUNCTION ::cali::Function CALI_IMPL_NUMBERED(cali_function_at_, __LINE__)(__func__)
#define CALI_CXX_MARK_SCOPE(name) ::cali::ScopeAnnotation CALI_IMPL_NUMBERED(cali_scope_at_, __LINE__) { name }

/* A loop, which ends with the block at the latest, and an iteration, which ends with the loop's body. */
#define CALI_CXX_MARK_LOOP_BEGIN(id, name) ::cali::Loop cali_loop_of_##id { name }
#define CALI_CXX_MARK_LOOP_END(id) cali_loop_of_##id.end()
#define CALI_CXX_MARK_LOOP_ITERATION(id, number)                                                                       \
    ::cali::Loop::Iteration cali_iteration_in_##id(cali_loop_of_##id.iteration(static_cast<int>(number)))
#endif

#endif /* CALI_DISABLE */

#endif
