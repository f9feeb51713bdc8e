/* The macros of cali_macros.h under CALI_DISABLE. They need no library. Arguments count as used, and are not evaluated. */
#ifndef CALI_CALI_MACROS_DISABLED_H
#define CALI_CALI_MACROS_DISABLED_H

#ifdef __cplusplus
#define CALI_IMPL_IGNORE(value) (true ? void() : static_cast<void>(value))
#else
#define CALI_IMPL_IGNORE(value) (1 ? (void) 0 : (void) (value))
#endif

#define CALI_MARK_BEGIN(name) CALI_IMPL_IGNORE(name)
#define CALI_MARK_END(name) CALI_IMPL_IGNORE(name)
#define CALI_MARK_FUNCTION_BEGIN CALI_IMPL_IGNORE(0)
#define CALI_MARK_FUNCTION_END CALI_IMPL_IGNORE(0)
#define CALI_MARK_PHASE_BEGIN(name) CALI_IMPL_IGNORE(name)
#define CALI_MARK_PHASE_END(name) CALI_IMPL_IGNORE(name)
#define CALI_MARK_COMM_REGION_BEGIN(name) CALI_IMPL_IGNORE(name)
#define CALI_MARK_COMM_REGION_END(name) CALI_IMPL_IGNORE(name)
#define CALI_WRAP_STATEMENT(name, ...) CALI_IMPL_IGNORE(name); __VA_ARGS__
#define CALI_MARK_LOOP_BEGIN(id, name) CALI_IMPL_IGNORE(name)
#define CALI_MARK_LOOP_END(id) CALI_IMPL_IGNORE(0)
#define CALI_MARK_ITERATION_BEGIN(id, number) CALI_IMPL_IGNORE(number)
#define CALI_MARK_ITERATION_END(id) CALI_IMPL_IGNORE(0)

#ifdef __cplusplus
#define CALI_CXX_MARK_FUNCTION CALI_IMPL_IGNORE(0)
#define CALI_CXX_MARK_SCOPE(name) CALI_IMPL_IGNORE(name)
#define CALI_CXX_MARK_LOOP_BEGIN(id, name) CALI_IMPL_IGNORE(name)
#define CALI_CXX_MARK_LOOP_END(id) CALI_IMPL_IGNORE(0)
#define CALI_CXX_MARK_LOOP_ITERATION(id, number) CALI_IMPL_IGNORE(number)
#endif

#endif
