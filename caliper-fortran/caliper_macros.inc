! Annotation macros for preprocessed Fortran. CALI_USE stands where "use caliper_mod" would.
! An iteration names its loop.
! With CALI_DISABLE defined they do nothing, and the program needs neither the module nor the library.
#ifndef CALI_CALIPER_MACROS_INC
#define CALI_CALIPER_MACROS_INC

#ifdef CALI_DISABLE
#define CALI_USE
#define CALI_MARK_BEGIN(name) continue
#define CALI_MARK_END(name) continue
#define CALI_MARK_FUNCTION_BEGIN(name) continue
#define CALI_MARK_FUNCTION_END(name) continue
#define CALI_MARK_PHASE_BEGIN(name) continue
#define CALI_MARK_PHASE_END(name) continue
#define CALI_MARK_COMM_REGION_BEGIN(name) continue
#define CALI_MARK_COMM_REGION_END(name) continue
#define CALI_MARK_LOOP_BEGIN(name) continue
#define CALI_MARK_LOOP_END(name) continue
#define CALI_MARK_ITERATION_BEGIN(name,number) continue
#define CALI_MARK_ITERATION_END(name) continue
#else
#define CALI_USE use caliper_mod
#define CALI_MARK_BEGIN(name) call cali_begin_region(name)
#define CALI_MARK_END(name) call cali_end_region(name)
#define CALI_MARK_FUNCTION_BEGIN(name) call cali_begin_function(name)
#define CALI_MARK_FUNCTION_END(name) call cali_end_function(name)
#define CALI_MARK_PHASE_BEGIN(name) call cali_begin_phase(name)
#define CALI_MARK_PHASE_END(name) call cali_end_phase(name)
#define CALI_MARK_COMM_REGION_BEGIN(name) call cali_begin_comm_region(name)
#define CALI_MARK_COMM_REGION_END(name) call cali_end_comm_region(name)
#define CALI_MARK_LOOP_BEGIN(name) call cali_begin_loop(name)
#define CALI_MARK_LOOP_END(name) call cali_end_loop(name)
#define CALI_MARK_ITERATION_BEGIN(name,number) call cali_begin_iteration(name,number)
#define CALI_MARK_ITERATION_END(name) call cali_end_iteration(name)
#endif

#endif
