"""Two functions hold memory, one of them through an extension. Four write, all through the same native calls."""

import ctypes
import os


def big():
    return bytearray(60_000_000)


def small():
    return ctypes.create_string_buffer(20_000_000)


def log(file):
    for _ in range(150):
        os.write(file, b"12345678")


def dump(file):
    for _ in range(50):
        os.write(file, b"12345678")


held = big(), small()
file = os.open("out.dat", os.O_WRONLY | os.O_CREAT)
for _ in range(2):
    log(file), dump(file)
for name in ["first", "other"]:
    exec(f"def {name}(): os.write(file, b'12345678')")
    globals().pop(name)()
