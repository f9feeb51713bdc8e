"""A stand-in for as much of PyTorch as programs/hardware/tensors.py uses. It is installed beside the stand-ins for
libcupti and Kineto, as PyTorch is beside NVIDIA's wheels. Events are as in cudart.c."""

import contextlib
import ctypes
import os
from pathlib import Path
from types import SimpleNamespace

import nvtx

__version__, version = "0", SimpleNamespace(cuda="12.8")
_kineto = ctypes.CDLL(str(Path(__file__).parent / "libkineto.so"))
_stream = SimpleNamespace(microseconds=0, capture=None)


class _Work(ctypes.Structure):
    _fields_ = [
        ("symbol", ctypes.c_char_p),
        ("queue", ctypes.c_int),
        ("microseconds", ctypes.c_uint64),
        ("width", ctypes.c_uint32),
    ]


def _launch(of_runtime: bytes | None, of_driver: bytes, *kernels: tuple[bytes, int]) -> None:
    if _stream.capture is not None:
        _stream.capture += kernels
        kernels = ()
    _stream.microseconds += sum(microseconds for _, microseconds in kernels)
    work = (_Work * len(kernels))(*[_Work(symbol, 1, microseconds, 128) for symbol, microseconds in kernels])
    _kineto.cuda_call(of_runtime, of_driver, work, len(kernels))


def ones(*_: int, device: str) -> SimpleNamespace:
    return SimpleNamespace(neg_=lambda: _launch(b"cudaLaunchKernel", b"cuLaunchKernel", (b"negate", 400)))


def mm(*_: object) -> None:
    """cuBLAS calls the driver itself."""
    _launch(None, b"cuLaunchKernelEx", (b"gemm", 3000))


class _Event:
    def __init__(self, enable_timing: bool) -> None:
        self.synchronize = _kineto.gpu_synchronize

    def record(self) -> None:
        self.microseconds = _stream.microseconds

    def elapsed_time(self, end: "_Event") -> float:
        return (end.microseconds - self.microseconds) * float(os.environ.get("STAND_IN_EVENT_SCALE", 1)) / 1000


class _Graph(list):
    def replay(self) -> None:
        _launch(b"cudaGraphLaunch", b"cuGraphLaunch", *self)


@contextlib.contextmanager
def _capture(graph: _Graph):
    _stream.capture = graph
    yield
    _stream.capture = None


@contextlib.contextmanager
def _profile(activities: list[str]):
    events: list[SimpleNamespace] = []
    _kineto.profiler_start()
    yield SimpleNamespace(events=lambda: events)
    events += [SimpleNamespace(device_type="cuda")] * _kineto.profiler_stop()


cuda = SimpleNamespace(
    is_available=lambda: "STAND_IN_HAS_NO_GPU" not in os.environ,
    synchronize=_kineto.gpu_synchronize,
    _sleep=lambda cycles: _launch(b"cudaLaunchKernel", b"cuLaunchKernel", (b"spin", cycles // 100_000)),
    nvtx=SimpleNamespace(range=nvtx.annotate),
    Event=_Event,
    CUDAGraph=_Graph,
    graph=_capture,
)
profiler = SimpleNamespace(profile=_profile, ProfilerActivity=SimpleNamespace(CUDA="cuda"))
autograd = SimpleNamespace(DeviceType=SimpleNamespace(CUDA="cuda"))
