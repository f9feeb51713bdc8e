! Calls whose ierror and hidden string lengths are on the stack, through mpi, or with -DMODERN through mpi_f08.
program long_calls
#ifdef MODERN
  use mpi_f08
#define HANDLE(kind) type(kind)
#else
  use mpi
#define HANDLE(kind) integer
#endif
  use caliper_mod
  implicit none
  HANDLE(MPI_Info) :: info
  HANDLE(MPI_Datatype) :: tile
  integer :: error, errors(2) = -1, bytes
  character(len=8) :: colour = 'xxxxxxxx'
  logical :: found

  call cali_init()
  call MPI_Init(error)
  call MPI_Info_create(info, error)
  call MPI_Info_set(info, 'colour', 'green', error)
  call MPI_Info_get(info, 'colour', len(colour), colour, found, errors(1))
  call MPI_Info_free(info, error)
  call MPI_Type_create_subarray(2, [8, 8], [2, 3], [0, 0], MPI_ORDER_FORTRAN, MPI_INTEGER, tile, errors(2))
  call MPI_Type_size(tile, bytes, error)
  call MPI_Type_free(tile, error)
  print '(a, 3(1x, i0))', trim(colour), bytes, errors
  call MPI_Finalize(error)
end program long_calls
