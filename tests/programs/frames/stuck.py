"""One thread waits in a callback of a C function, one for a lock, and one computes if there is an argument."""

import ctypes
import sys
import threading


def compare(one, other):
    print("ready", flush=True)
    return len(sys.stdin.readline())


def sort():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def locked():
    threading.Event().wait()


def spin():
    while sys.argv[1:]:
        sum(range(1000))


for target in (locked, spin):
    threading.Thread(target=target, daemon=True).start()
sort()
