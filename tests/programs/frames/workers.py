"""usage: workers.py fork|spawn|threads|mpi

Two workers each run `parse` and `check`, and print the CPU time that those took."""

import multiprocessing
import os
import sys
import threading
import time


def burn(seconds):
    start = time.thread_time()
    while time.thread_time() < start + seconds:
        sum(range(100_000))
    return time.thread_time() - start


def parse():
    return burn(0.3)


def check():
    return burn(0.15)


def work():
    os.write(1, f"{parse()} {check()}\n".encode())


def meet(world):
    time.sleep(0.3 * world.rank)
    world.Barrier()


if __name__ == "__main__" and sys.argv[1] == "mpi":
    from mpi4py import MPI

    work()
    meet(MPI.COMM_WORLD)
elif __name__ == "__main__":
    kind = threading.Thread if sys.argv[1] == "threads" else multiprocessing.get_context(sys.argv[1]).Process
    workers = [kind(target=work) for _ in range(2)]
    [worker.start() for worker in workers], [worker.join() for worker in workers]
