"""Builds the stand-ins for the vendors' libraries, and programs/gpu.c against one."""

import shutil
from pathlib import Path

import nvidia
from harness import CURRENT, HERE, environment, shell

STAND_INS = HERE / "stand_ins"
NVIDIA_HEADERS = Path(nvidia.__path__[0]) / "cu13" / "include"
STRICT = ["-Wall", "-Wextra", "-Werror"]
KINDS = {
    "rocm6": ("librocprofiler-sdk.so", "rocprofiler.c", "-DSDK_VERSION=500"),
    "rocm7": ("librocprofiler-sdk.so", "rocprofiler.c", "-DSDK_VERSION=10000"),
    "cuda": ("libcupti.so", "cupti.c"),
}


class Gpu:
    def __init__(self, kind, cali):
        (file, source, *flags), folder = KINDS[kind], cali.folder / kind
        self.vendor, self.api = ("cuda", "cuda") if kind == "cuda" else ("rocm", "hip")
        self.cali, self.env = cali, {"LD_LIBRARY_PATH": str(folder)}
        if not folder.exists():
            folder.mkdir()
            sources = [STAND_INS / source, STAND_INS / "device.c"]
            shell("cc", "-O2", "-shared", "-fPIC", "-pthread", *STRICT, *flags, *sources, "-o", folder / file)
        self.program = cali.build("gpu.c", str(folder / file))

    def run(self, *arguments, status=0, env=(), **settings):
        variables = {**environment({**CURRENT, **settings}), **self.env, **dict(env)}
        return shell(self.program, *arguments, env=variables, status=status, timeout=30)

    def launch(self, *flags, scenario="plain"):
        return self.cali.launch(*flags, "-o", "out", "--", self.program, scenario, env=self.env, **CURRENT)


def compilers_with_a_gpu():
    devices = {"nvcc": "/dev/nvidiactl", "hipcc": "/dev/kfd"}
    return [compiler for compiler, device in devices.items() if shutil.which(compiler) and Path(device).exists()]
