! Holds known amounts of memory in allocatable arrays, and in a result that libgfortran makes.
program arrays
    use caliper_mod
    implicit none
    real(8), pointer :: lost(:)
    call cali_begin_region('all')
    call leak(lost)
    call work(1000)
    call cali_end_region('all')
contains
    subroutine leak(array)
        real(8), pointer :: array(:)
        allocate (array(5000))
    end subroutine

    subroutine work(n)
        integer :: n
        real(8), allocatable :: grid(:, :)
        allocate (grid(n, n))
        call random_number(grid)
        print *, size(pack(grid, grid >= 0))
    end subroutine
end program
