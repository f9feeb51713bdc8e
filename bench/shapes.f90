! shapes SHAPE PAIRS: runs PAIRS begin/end pairs and prints the nanoseconds of CPU time that one pair took.
! It uses only what LLNL's caliper_mod has too. SHAPE is one of:
!   nested  three levels of literal names
!   loop    loop iterations, whose attribute is looked up by the loop's name, each with one region inside
program shapes
  use caliper_mod
  implicit none
  character(len=16) :: chosen, word
  integer :: pairs
  double precision :: start, finish

  if (command_argument_count() /= 2) stop 2
  call get_command_argument(1, chosen)
  call get_command_argument(2, word)
  read (word, *) pairs

  call cali_begin_region('main')
  call cpu_time(start)
  select case (chosen)
  case ('nested')
    call nested
  case ('loop')
    call loop
  case default
    stop 2
  end select
  call cpu_time(finish)
  call cali_end_region('main')
  print '(f0.2)', 1d9 * (finish - start) / pairs

contains

  subroutine nested
    integer :: i
    do i = 1, pairs / 5
      call cali_begin_region('time_step')
      call cali_begin_region('dynamics')
      call cali_begin_region('advection')
      call cali_end_region('advection')
      call cali_begin_region('diffusion')
      call cali_end_region('diffusion')
      call cali_end_region('dynamics')
      call cali_begin_region('radiation')
      call cali_end_region('radiation')
      call cali_end_region('time_step')
    end do
  end subroutine

  subroutine loop
    integer :: i
    call cali_begin_string_byname('loop', 'cycle')
    do i = 1, pairs / 2
      call cali_begin_int(cali_make_loop_iteration_attribute('cycle'), i)
      call cali_begin_region('advance')
      call cali_end_region('advance')
      call cali_end(cali_make_loop_iteration_attribute('cycle'))
    end do
    call cali_end_byname('loop')
  end subroutine

end program shapes
