! A rod cools down. Build and run it with:
!
!   gfortran -O2 cooling.F90 $(pkg-config --cflags --libs caliper) -o cooling
!   CALI_CONFIG=runtime-report,loop.stats ./cooling
#include <caliper/fortran/caliper_macros.inc>

program cooling
  CALI_USE
  implicit none
  real, allocatable :: rod(:)
  integer :: step

  CALI_MARK_BEGIN('setup')
  allocate(rod(20000), source=100.0)
  rod([1, size(rod)]) = 0
  CALI_MARK_END('setup')

  CALI_MARK_LOOP_BEGIN('steps')
  do step = 1, 200
    CALI_MARK_ITERATION_BEGIN('steps', step)
    call diffuse(rod)
    CALI_MARK_ITERATION_END('steps')
  end do
  CALI_MARK_LOOP_END('steps')
  deallocate(rod)

contains

  subroutine diffuse(heat)
    real, intent(inout) :: heat(:)
    integer :: last
    CALI_MARK_FUNCTION_BEGIN('diffuse')
    last = size(heat)
    heat(2:last - 1) = (heat(:last - 2) + heat(2:last - 1) + heat(3:)) / 3
    CALI_MARK_FUNCTION_END('diffuse')
  end subroutine
end program
