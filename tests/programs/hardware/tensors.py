"""tensors.py [--profiler]: PyTorch's kernels in ranges of NVTX. For each range it prints the name, and the milliseconds
between two CUDA events around its kernels. With --profiler, it then uses torch.profiler, and prints how many kernels
that has seen. Without PyTorch or a GPU its status is 77."""

import sys
from collections.abc import Callable

try:
    import torch
except ModuleNotFoundError as error:
    print(error, file=sys.stderr)
    sys.exit(77)


def timed(name: str, launch: Callable[[], object], count: int) -> None:
    """All is queued while a first kernel holds the stream, so the events do not measure how long it takes to launch."""
    launch()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(100_000_000)
    start.record()
    with torch.cuda.nvtx.range(name):
        for _ in range(count):
            launch()
    end.record()
    end.synchronize()
    print(name, start.elapsed_time(end))


if not torch.cuda.is_available() or not torch.version.cuda:
    print(f"PyTorch {torch.__version__} finds no GPU from NVIDIA", file=sys.stderr)
    sys.exit(77)

matrix, vector = torch.ones(4096, 4096, device="cuda"), torch.ones(1 << 27, device="cuda")
timed("matmul", lambda: torch.mm(matrix, matrix), 5)
timed("elementwise", vector.neg_, 20)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(4):
        vector.neg_()
timed("graph", graph.replay, 3)

if "--profiler" in sys.argv:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        vector.neg_()
        torch.cuda.synchronize()
    print("profiler", sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()))
