"""Builds the stand-ins for the vendors' libraries, and programs/gpu.c against one."""

import shutil
from pathlib import Path

import nvidia
from harness import CURRENT, HERE, environment, matching, read, shell

STAND_INS = HERE / "stand_ins"
NVIDIA_HEADERS = Path(nvidia.__path__[0]) / "cu13" / "include"
STRICT = ["-Wall", "-Wextra", "-Werror"]
KINDS = ["rocm6", "rocm7", "cuda"]
SDK_VERSIONS = {"rocm6": 500, "rocm6.4": 600, "rocm7": 10000}
ROCM_LIBRARIES = ["libamdhip64.so", "libhsa-runtime64.so", "librocprofiler-sdk-roctx.so"]


class Gpu:
    def __init__(self, kind, cali):
        folder = cali.folder / kind
        self.vendor, self.api = ("cuda", "cuda") if kind == "cuda" else ("rocm", "hip")
        self.kind, self.cali, self.env = kind, cali, {"LD_LIBRARY_PATH": str(folder)}
        files = ["libcupti.so"] if kind == "cuda" else ROCM_LIBRARIES
        self.libraries = ["-Wl,--no-as-needed", f"-L{folder}", *(f"-l:{file}" for file in files)]
        if not folder.exists():
            folder.mkdir()
            if kind == "cuda":
                sources = [STAND_INS / "cupti.c", STAND_INS / "device.c"]
                shell("cc", "-O2", "-shared", "-fPIC", "-pthread", *STRICT, *sources, "-o", folder / files[0])
            else:
                flags = ["-f", STAND_INS / "rocm" / "Makefile", f"SDK_VERSION={SDK_VERSIONS[kind]}"]
                shell("make", *flags, cwd=folder, env=environment({}))
        self.program = cali.build("gpu.c", *self.libraries)

    def run(self, *arguments, status=0, env=(), **settings):
        variables = {**environment({**CURRENT, **settings}), **self.env, **dict(env)}
        return shell(self.program, *arguments, env=variables, status=status, timeout=30)

    def launch(self, *flags, scenario="plain"):
        return self.cali.launch(*flags, "-o", "out", "--", self.program, scenario, env=self.env, **CURRENT)


def inclusive_times(path="run.cali"):
    """The milliseconds on the GPU of each region of a spot profile."""
    records = [record for record in matching(read(path)[0], "path") if "region" in record]
    own = [record for record in records if "rocm.api" not in record]
    names = ["avg#iscale#t.gpu.r", "avg#iscale#t.gpu.c"]
    return {r["path"][-1]: round(1e3 * float(r[name]), 6) for r in own for name in names if float(r.get(name, 0))}


def compilers_with_a_gpu():
    devices = {"nvcc": "/dev/nvidiactl", "hipcc": "/dev/kfd"}
    return [compiler for compiler, device in devices.items() if shutil.which(compiler) and Path(device).exists()]
