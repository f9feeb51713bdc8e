"""CUPTI among its other clients, which libcupti is loaded, and test_gpu_hardware.py itself. All is on stand-ins, with
NVIDIA's own nvcc."""

import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from gpus import NVIDIA_HEADERS, STAND_INS, STRICT
from harness import CURRENT, HERE, environment, shell, table

PROFILE = "runtime-profile,cuda.gputime,output.format=json,output=out.json"
PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)


@pytest.fixture(scope="module")
def cuda(cali):
    """Python's packages with PyTorch and its libcupti, and a toolkit whose nvcc links with the stand-ins."""
    packages, toolkit = cali.folder / "packages", cali.folder / "toolkit"
    cupti, kineto = packages / "nvidia/cuda_cupti/lib/libcupti.so.12", packages / "libkineto.so"
    for folder in (cupti.parent, toolkit / "bin"):
        folder.mkdir(parents=True)
    library = ["cc", "-shared", "-fPIC", "-pthread", *STRICT, "-isystem", NVIDIA_HEADERS]
    sources = [STAND_INS / name for name in ("cupti.c", "device.c", "cudart.c")]
    shell(*library, *sources, "-Wl,-soname,libcupti.so.12", "-o", cupti)
    shell(*library, STAND_INS / "kineto.c", cupti, f"-Wl,-rpath,{cupti.parent}", "-o", kineto)
    shutil.copy(STAND_INS / "torch.py", packages)
    # It compiles only once.
    (toolkit / "bin/nvcc").write_text(
        f"""#!/bin/sh
        [ -e {toolkit}/nvcc-kernels ] || {{
            {NVIDIA_HEADERS.parent}/bin/nvcc "$@" -Werror all-warnings -Xcompiler {",".join(STRICT)} \\
                -cudart none -cudadevrt none -Xlinker {cupti},-rpath={cupti.parent} && cp nvcc-kernels {toolkit}
        }} && cp {toolkit}/nvcc-kernels ."""
    )
    (toolkit / "bin/nvcc").chmod(0o755)
    program = cali.build("cupti_clients.c", str(kineto), str(cupti), f"-Wl,-rpath,{cupti.parent}")
    return SimpleNamespace(packages=packages, toolkit=toolkit, cupti=cupti, program=program)


def run(cuda, *arguments, **variables):
    settings = {} if len(arguments) > 1 else {"CONFIG": PROFILE}
    return shell(cuda.program, *arguments, env={**environment({**CURRENT, **settings}), **variables}).stderr


def milliseconds():
    records = [record for record in json.loads(Path("out.json").read_text()) if record.get("GPU time (I)")]
    return {record["path"]: round(1e3 * record["GPU time (I)"], 6) for record in records if "path" in record}


@pytest.mark.parametrize(("scenario", "cause"), [("starts-a-profiler", "torch.profiler"), ("fails", "rights")])
def test_work_that_cupti_no_longer_reports_is_counted(cuda, scenario, cause):
    messages = run(cuda, scenario)
    assert messages.count(cause) == 1 and "1 snapshots were dropped" in messages and milliseconds() == {"before": 3}


def test_the_buffer_of_an_earlier_client_is_left_alone(cuda):
    assert run(cuda, PROFILE, "follows-a-profiler") == "" and milliseconds() == {"before": 3, "after": 5}


def test_records_that_get_their_buffer_only_at_a_flush(cuda):
    assert run(cuda, "plain", STAND_IN_RECORDS_LATE="1") == "" and milliseconds() == {"before": 3, "after": 5}


def test_an_early_cupti_is_never_refused_a_buffer(cuda):
    messages = run(cuda, "launches-late", STAND_IN_CUPTI_VERSION="26")
    assert re.findall(r"(\d+) snapshots were dropped", messages) == ["1"] and milliseconds() == {
        "before": 3,
        "after": 5,
    }


def test_the_copies_of_a_graph_without_its_kernels(cali, cuda):
    flags = ["--memory-copy-trace", "-o", "out", "-f", "csv"]
    cali.launch(*flags, "--", cuda.program, "has-a-graph", CUPTI_LIBRARY=cuda.cupti)
    assert len(table("out_memory_copy_trace.csv")) == 1


@pytest.mark.parametrize("flag", ["--runtime-trace", "--kernel-trace"])
def test_a_libcupti_that_only_the_programs_rpath_leads_to(cali, cuda, flag):
    done = cali.launch(flag, "-o", "out", "-f", "csv", "--", cuda.program, "plain", env={"CUDA_HOME": "nowhere"})
    assert "left out" not in done.stderr and len(table("out_kernel_trace.csv")) == 2


def place(cuda, file):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    return str(Path(shutil.copy(cuda.cupti, file)).resolve())


def loaded(cali, *command, **variables):
    """The libcupti in a program that prints its maps."""
    done = cali.launch("--kernel-trace", "-o", "out", "--", *command, env=variables)
    assert "left out" not in done.stderr
    return set(re.findall(r"/\S+/libcupti\S+", done.stdout))


@pytest.mark.parametrize("wheel", ["cuda_cupti/lib/libcupti.so.12", "cu13/lib/libcupti.so.13"])
def test_python_gets_the_libcupti_of_its_wheels(cali, cuda, wheel):
    shell(sys.executable, "-m", "venv", "--without-pip", "venv")
    own, other = place(cuda, f"venv/{PACKAGES}/nvidia/{wheel}"), place(cuda, "cuda/lib64/libcupti.so.12")
    python = ["venv/bin/python", "-c", "print(open('/proc/self/maps').read())"]
    assert loaded(cali, *python) == loaded(cali, *python, CUDA_HOME="cuda") == {own}
    assert loaded(cali, *python, CALI_CUPTI_LIBRARY=other) == {other}
    assert loaded(cali, "cat", "/proc/self/maps", VIRTUAL_ENV="venv") == {own}
    assert loaded(cali, "cat", "/proc/self/maps", VIRTUAL_ENV="venv", CUDA_HOME="cuda") == {other}


@pytest.mark.parametrize("folder", ["extras/CUPTI/lib64", "targets/sbsa-linux/lib"])
def test_the_libcupti_of_the_nvcc_on_the_path(cali, cuda, folder):
    own = place(cuda, f"cuda/{folder}/libcupti.so")
    shutil.copytree(cuda.toolkit / "bin", "cuda/bin")
    assert loaded(cali, "cat", "/proc/self/maps", PATH="cuda/bin:/usr/bin", CUDA_HOME="nowhere") == {own}


def hardware_test(cali, cuda, status, path="", **variables):
    """The outcomes, in order. Python's own packages are out of the script's reach."""
    env = {"PATH": f"{path or cuda.toolkit}/bin:/usr/bin", "PYTHONPATH": str(cuda.packages), "TMPDIR": ".", **variables}
    done = shell(sys.executable, "-S", HERE / "test_gpu_hardware.py", cali.prefix, env=env, status=status)
    return re.findall(r"(?m)^(ok|skipped|FAILED) ", done.stdout), done.stdout


def test_the_hardware_test_passes_on_the_stand_ins(cali, cuda):
    outcomes, text = hardware_test(cali, cuda, 0)
    assert outcomes == ["ok"] * 6, text
    assert text.count("graph 24.000 ms (events 24.000)") == 2 and "matmul 15.000 ms (events 15.000)" in text


def test_the_hardware_test_fails_on_wrong_times(cali, cuda):
    outcomes, text = hardware_test(cali, cuda, 1, STAND_IN_EVENT_SCALE="1.2")
    assert outcomes == ["ok", "FAILED", "FAILED"] * 2
    assert text.count("solve 12.000 ms (events 14.400)") == text.count("matmul 15.000 ms (events 18.000)") == 2


def test_the_hardware_test_says_why_it_skips(cali, cuda):
    outcomes, text = hardware_test(cali, cuda, 77, STAND_IN_HAS_NO_GPU="1")
    assert outcomes == ["skipped"] * 2 and "has no device" in text and "finds no GPU" in text
    outcomes, text = hardware_test(cali, cuda, 77, "nowhere", PYTHONPATH="")
    assert outcomes == ["skipped"] * 2 and "nvcc is not on the PATH" in text and "No module named 'torch'" in text
