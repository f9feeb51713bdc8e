! Module procedures and contained ones, which are inlined in an optimised build.
module fluid
  use iso_c_binding
  private :: update
  integer, volatile :: calls = 0
  interface
    subroutine note(label) bind(c)
      import
      character(kind=c_char) :: label(*)
    end subroutine
  end interface
contains
  subroutine update()
    call note("private" // c_null_char); calls = 1
  end subroutine
  subroutine step()
    call update()
    call inner()
  contains
    subroutine inner()
      call note("in step" // c_null_char); calls = 2
    end subroutine
  end subroutine
end module

program flow
  use fluid
  call step()
  call inner()
contains
  subroutine inner()
    call note("in program" // c_null_char); calls = 3
  end subroutine
end program
