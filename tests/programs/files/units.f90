! Writes a formatted and an unformatted file, and reads the second again.
module units
contains
  subroutine save(numbers)
    real(8), intent(in) :: numbers(:)
    integer :: i
    open (10, file='table.txt')
    do i = 1, 2000
      write (10, '(i9)') i
    end do
    close (10)
    open (11, file='field.bin', form='unformatted')
    write (11) numbers
    close (11)
  end subroutine
end module

program main
  use units
  real(8), allocatable :: numbers(:)
  allocate (numbers(100000), source=1d0)
  call save(numbers)
  open (11, file='field.bin', form='unformatted')
  read (11) numbers
end program
