! A job that runs after the region that submitted it has ended.
program contexts
  use caliper_mod
  implicit none
  integer(cali_context_t) :: context

  call cali_begin_region("submit")
  context = cali_current_context()
  call cali_end_region("submit")
  call cali_begin_region("worker")
  call cali_enter_context(context)
  call cali_begin_region("job")
  call cali_end_region("job")
  call cali_leave_context()
  call cali_begin_region("after")
  call cali_end_region("after")
  call cali_end_region("worker")
end program
