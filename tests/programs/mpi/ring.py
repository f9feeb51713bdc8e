"""Sends a buffer and an object to the other of two ranks, and sums a buffer."""

from mpi4py import MPI

world = MPI.COMM_WORLD
peer, got = 1 - world.rank, bytearray(100)
request = world.Irecv(got, peer)
world.Send(bytes(100), peer)
request.Wait()
world.Allreduce(MPI.IN_PLACE, got, MPI.BOR)
assert world.bcast("word" if peer else None) == "word"
