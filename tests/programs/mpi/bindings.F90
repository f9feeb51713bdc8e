! The same calls through mpif.h, or with -DMODULE through mpi, or with -DMODERN through mpi_f08.
program bindings
#if defined(MODERN)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  use caliper_mod
  implicit none
#if !defined(MODERN) && !defined(MODULE)
  include 'mpif.h'
#endif
  integer :: i, error, rank, ranks, ones(2) = 1, places(2) = [0, 1], given(2) = 0, got(2)
  double precision :: start

#ifdef EARLY
  call cali_init()
#endif
  call MPI_Init(error)
  call cali_begin_region('calls')
  start = MPI_Wtime()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  do i = 1, 10
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Alltoallv(given, ones, places, MPI_INTEGER, got, ones, places, MPI_INTEGER, MPI_COMM_WORLD, error)
  call MPI_Sendrecv(given, 2, MPI_INTEGER, 1 - rank, 0, got, 2, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  start = MPI_Wtime() - start
  if (start <= 0 .or. start > 60) stop 1
  call cali_end_region('calls')
  call MPI_Finalize(error)
end program bindings
