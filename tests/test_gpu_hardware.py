"""Real CUDA and HIP. conftest.py leaves this file out where there is no GPU with its compiler."""

import os
from collections import Counter

import pytest
from gpus import compilers_with_a_gpu
from harness import HERE, row, shell, table


@pytest.mark.parametrize("compiler", compilers_with_a_gpu())
def test_kernels_on_a_real_gpu(cali, compiler):
    vendor, api = ("cuda", "cuda") if compiler == "nvcc" else ("rocm", "hip")
    source, lib = HERE / "programs/hardware/kernels.cu", cali.prefix / "lib"
    shell(compiler, source, f"-I{cali.prefix}/include", f"-L{lib}", "-lcaliper", "-o", "kernels", timeout=600)
    env = {**os.environ, "LD_LIBRARY_PATH": f"{lib}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    flags = ["--config", f"{vendor}-activity-report(output=stdout)", "--runtime-trace", "-o", "out", "-f", "csv"]
    report = cali.launch(*flags, "--", "./kernels", env=env).stdout
    kernels = [line for line in table("out_kernel_trace.csv") if not line["Kernel_Name"].startswith("__amd")]
    assert Counter(line["Kernel_Name"] for line in kernels) == {
        "fill(float*)": 1,
        "twice(float*)": 3,
        "negate(float*)": 1,
    }
    calls = {line["Correlation_Id"]: line for line in table(f"out_{api}_api_trace.csv")}
    for kernel in kernels:
        assert (kernel["Workgroup_Size_X"], kernel["Grid_Size_X"]) == ("256", str(4096 * 256))
        assert 0 < int(kernel["Start_Timestamp"]) - int(calls[kernel["Correlation_Id"]]["Start_Timestamp"]) < 5e9
    lengths = [int(line["End_Timestamp"]) - int(line["Start_Timestamp"]) for line in kernels]
    assert row(report, "solve")[1] + row(report, "halo")[1] == pytest.approx(sum(lengths) / 1e9, abs=2e-6)
    assert row(report, "upload")[1] > 0
