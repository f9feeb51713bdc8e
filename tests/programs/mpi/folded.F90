! The same as folded.c, with the module mpi for two calls and mpi_f08 for the third.
subroutine dawdle(rank)
  use iso_c_binding
  integer :: rank
  interface
    subroutine usleep(time) bind(c)
      import
      integer(c_int), value :: time
    end subroutine
  end interface
  if (rank == 1) call usleep(150000)
end subroutine

subroutine broadcast(total)
  use mpi_f08
  integer :: total, error
  call MPI_Bcast(total, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, error)
end subroutine

program folded
  use mpi
  integer :: rank, total, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call dawdle(rank)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call dawdle(rank)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call dawdle(rank)
  call broadcast(total)
  call MPI_Finalize(error)
end program
