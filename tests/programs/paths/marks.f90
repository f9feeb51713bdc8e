! Marks of Fortran, in subroutines of their own. The count keeps the last from becoming a jump.
module marked
  use caliper_mod
  implicit none
  integer, volatile :: calls = 0
contains
  subroutine with_region() bind(c)
    call cali_begin_region("sweep")
    call cali_end_region("sweep")
    calls = calls + 1
  end subroutine

  subroutine with_loop() bind(c)
    call cali_begin_loop("rows")
    call cali_begin_iteration("rows", 1)
    call cali_end_iteration("rows")
    call cali_end_loop("rows")
    calls = calls + 1
  end subroutine
end module

program marks
  use marked
  call with_region()
  call with_loop()
end program
