! Each of two ranks prints "ready", and then waits for a message from the other.
program deadlock
    use mpi
    use caliper_mod
    implicit none
    integer :: rank, error, request, value(1)

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call cali_begin_region('exchange')
    print *, 'ready'
    flush (6)
    if (rank == 0) call MPI_Recv(value, 1, MPI_INTEGER, 1, 11, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Irecv(value, 1, MPI_INTEGER, 0, 12, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
end program
