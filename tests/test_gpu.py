"""The services for GPUs, against stand-ins. See programs/gpu.c."""

import os
import re
import sys
import time
from collections import Counter
from pathlib import Path
from signal import SIGTERM

import hatchet
import pytest
from gpus import NVIDIA_HEADERS, STAND_INS, STRICT, inclusive_times
from harness import matching, read, row, shell, table
from pytest import approx
from timeline_readers import ctf_events, otf2_text, perfetto_rows

MILLISECONDS = {"upload": 2, "solve": 17, "norm": 5, "halo": 2, "download": 30}
ADD, PACK = "void add<float>(float*, int)", "pack(double*)"
KERNELS = {ADD: 3, PACK: 2, "reduce": 1}
only_rocm = pytest.mark.parametrize("gpu", ["rocm6", "rocm7"], indirect=True)


def spot(gpu):
    return f"spot(output=run.cali,{gpu.vendor}.gputime)"


@pytest.mark.parametrize(("scenario", "status"), [("plain", 0), ("is-killed", -SIGTERM), ("forks", 0)])
def test_each_region_has_the_time_of_what_it_launched(gpu, scenario, status):
    assert gpu.run(scenario, status=status, CONFIG=spot(gpu)).stderr == ""
    assert inclusive_times() == MILLISECONDS


def test_the_main_thread_alone_keeps_the_work_that_it_launched(gpu):
    gpu.run("plain", CONFIG=f"spot(output=run.cali,main_thread_only,{gpu.vendor}.gputime)")
    assert inclusive_times() == {name: time for name, time in MILLISECONDS.items() if name != "halo"}


def test_a_managers_flush_waits_for_launched_work(gpu):
    gpu.run(spot(gpu), "plain")
    assert inclusive_times() == MILLISECONDS


def test_work_that_is_launched_in_a_pause_is_left_out(gpu):
    gpu.run("pauses", CONFIG=spot(gpu))
    assert inclusive_times() == {"upload": 2, "solve": 12, "halo": 2, "download": 30}


def test_many_buffers_and_sizes(gpu):
    gpu.run("is-busy", CONFIG=spot(gpu))
    assert inclusive_times() == {**MILLISECONDS, "many": 30}
    gpu.launch("--kernel-trace", "--output-format", "csv", scenario="is-busy")
    widths = [int(line["Workgroup_Size_X"]) for line in table("out_kernel_trace.csv")]
    assert sorted(widths) == sorted([32, 32, 64, 64, 64, 128, *range(1, 30001)])
    assert sorted(os.listdir()) == ["out_kernel_trace.csv", "out_marker_api_trace.csv", "run.cali"]


def test_drops_are_counted(gpu):
    assert "2 snapshots were dropped" in gpu.run(CONFIG=spot(gpu), env={"STAND_IN_DROPS": "3"}).stderr
    assert read("run.cali")[1]["cali.dropped.snapshots"] == "2"


@pytest.mark.alone
def test_work_that_never_ends_costs_only_itself(gpu):
    done = gpu.run("never-ends", CONFIG=spot(gpu), GPU_PATIENCE="0.3", env={"STAND_IN_DOES_NOT_WAIT": "1"})
    assert "1 snapshots were dropped" in done.stderr and inclusive_times() == MILLISECONDS


@pytest.mark.alone
def test_a_managers_flush_gives_up_on_work_only_once(gpu):
    start, env = time.monotonic(), {"STAND_IN_DOES_NOT_WAIT": "1", "STAND_IN_REFUSES_INCOMPLETE": "1"}
    done = gpu.run(spot(gpu), "never-ends", GPU_PATIENCE="0.5", env=env)
    assert time.monotonic() - start < 5 and inclusive_times() == MILLISECONDS
    assert re.findall(r"(\d+) snapshots were dropped", done.stderr) == ["1"]


def test_later_launches_do_not_stand_in_for_earlier_ones(gpu):
    assert gpu.run(spot(gpu), "is-overtaken").stderr == "" and inclusive_times()["long"] == 300


def test_work_of_an_exit_handler_is_recorded_or_counted(gpu):
    done = gpu.run("launches-late", CONFIG=spot(gpu))
    if gpu.vendor == "cuda":
        assert "10 snapshots were dropped" in done.stderr and inclusive_times() == MILLISECONDS
    else:
        assert done.stderr == "" and inclusive_times() == {**MILLISECONDS, "teardown": 10}


@pytest.mark.parametrize("ranks", ["false", "true"])
def test_the_report(gpu, ranks):
    report = gpu.run(CONFIG=f"{gpu.vendor}-activity-report,aggregate_across_ranks={ranks},output=stdout").stdout
    host, *_, device, share = row(report, "solve")
    assert device == approx(0.017) and host > 0.011 and share == approx(100 * device / host, rel=1e-3)
    assert f"\n  {gpu.api}LaunchKernel " in report and f"\n  {gpu.api}DeviceSynchronize " in report
    report = gpu.run(CONFIG=f"{gpu.vendor}-activity-report,show_kernels,output=stdout").stdout
    assert re.search(r"0\.012000 +" + re.escape(ADD), report)


def test_the_profile(gpu):
    gpu.run(CONFIG=f"{gpu.vendor}-activity-profile")
    name, time = (
        ("rocm.kernel.name", "scale#sum#rocm") if gpu.vendor == "rocm" else ("cupti.kernel.name", "scale#cupti")
    )
    records = matching(read(f"{gpu.vendor}_profile.cali")[0], name)
    times = {(record["path"][-2], record[name]): float(record[f"{time}.activity.duration"]) for record in records}
    assert times == approx({("solve", ADD): 0.012, ("halo", PACK): 0.002, ("norm", "reduce"): 0.005})


@pytest.mark.parametrize("gpu", ["rocm7", "cuda"], indirect=True)
def test_hatchet_reads_the_profiles(gpu):
    gpu.run(CONFIG=f"{gpu.vendor}-activity-profile,output.format=hatchet")
    frame = hatchet.GraphFrame.from_caliper(f"{gpu.vendor}_profile.json").dataframe
    times = frame.groupby("rocm.kernel.name" if gpu.vendor == "rocm" else "cupti.kernel.name")["time (gpu)"].sum()
    assert dict(times) == approx({ADD: 0.012, PACK: 0.002, "reduce": 0.005, "": 0.032})
    assert not frame[["time", "time (gpu)"]].isna().any(axis=None)
    if gpu.vendor == "rocm":
        gpu.run(CONFIG="runtime-profile,rocm.activity.stats,output.format=json-split")
        frame = hatchet.GraphFrame.from_caliper("region_profile.json").dataframe
        assert dict(frame.groupby("Kernel")["GPU invoc."].sum()) == {**KERNELS, "": 2}


@pytest.mark.alone
def test_work_keeps_its_place_while_ntp_changes_the_clocks_rate(gpu):
    shell("cc", "-O1", "-shared", "-fPIC", *STRICT, STAND_INS / "slew.c", "-o", "slew.so")
    recipe = f"event-trace({gpu.vendor}.activities,output=t.cali)"
    gpu.run(spot(gpu), "is-slewed", CONFIG=recipe, env={"LD_PRELOAD": "./slew.so"})
    records, start = read("t.cali")[0], "rocm.starttime" if gpu.vendor == "rocm" else "cupti.activity.start"
    launches = {record["gpu.launch.id"]: int(record["time.offset.ns"]) for record in matching(records, "gpu.launch.id")}
    work = matching(records, start, where={"region": "slewed"})
    delays = sorted(int(record[start]) - launches[record["gpu.correlation.id"]] for record in work)
    assert len(delays) == 9 and delays[0] > 0 and delays[-2] < 500_000


@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
def test_a_cupti_without_the_functions_that_kernels_do_not_need(gpu):
    hidden = [f"-D{name}=hidden_{name}" for name in ("cuptiGetVersion", "cuptiActivityRegisterTimestampCallback")]
    sources = [STAND_INS / "cupti.c", STAND_INS / "device.c"]
    shell("cc", "-shared", "-fPIC", "-pthread", *hidden, *sources, "-o", "libcupti.so")
    done = gpu.run(CONFIG=spot(gpu), env={"LD_LIBRARY_PATH": str(Path.cwd())})
    assert done.stderr == "" and inclusive_times() == MILLISECONDS


@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
def test_copied_bytes_and_calls_of_cuda(gpu):
    report = gpu.run(CONFIG="runtime-report,cuda.memcpy,output=stdout").stdout
    assert (row(report, "upload")[-1], row(report, "download")[-1]) == (3, 0.5) and "cudaMemcpy" not in report


def test_calls_are_only_in_the_channel_that_asks(gpu):
    done = gpu.run(CONFIG=f"runtime-report(profile.{gpu.api},region.count,output=stdout),runtime-report")
    assert row(done.stdout, f"{gpu.api}DeviceSynchronize")[-1] == 1 and "Synchronize" not in done.stderr


@only_rocm
def test_a_recipe_after_the_first_call_to_hip(gpu):
    assert "CALI_ROCPROFILER_EARLY=true" in gpu.run(spot(gpu), "uses-it-first").stderr
    for arguments, settings in (([spot(gpu)], {"ROCPROFILER_EARLY": "true"}), ([], {"CONFIG": spot(gpu)})):
        os.remove("run.cali")
        assert gpu.run(*arguments, "uses-it-first", **settings).stderr == "" and inclusive_times() == MILLISECONDS


@only_rocm
def test_roctx_through_the_sdk(gpu):
    gpu.run("marks", CONFIG=f"{spot(gpu)},event-trace(output=t.cali)")
    assert inclusive_times()["pushed"] == 7
    ends = {record.get("event.end#region", record.get("async.end")) for record in read("t.cali")[0]}
    assert {"started", "pushed", "marked"} <= ends and "hidden" not in ends


@pytest.mark.alone
def test_csv_files(gpu):
    gpu.launch("--runtime-trace", "--stats", "--output-format", "csv")
    kernels, copies = table("out_kernel_trace.csv"), table("out_memory_copy_trace.csv")
    calls = [line for path in Path().glob("out_*_api_trace.csv") for line in table(path)]
    by_id = {line["Correlation_Id"]: line for line in calls}
    assert len(by_id) == len(calls) and Counter(line["Kernel_Name"] for line in kernels) == KERNELS
    assert ",".join(kernels[0]) == (
        "Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,"
        "Private_Segment_Size,Group_Segment_Size,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,"
        "Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
    )
    for kernel in kernels:
        call, start = by_id[kernel["Correlation_Id"]], int(kernel["Start_Timestamp"])
        assert (call["Function"], call["Thread_Id"]) == (f"{gpu.api}LaunchKernel", kernel["Thread_Id"])
        assert kernel["Agent_Id"] == "1" and all(
            int(kernel[f"{name}_Id"]) > 0 for name in ("Queue", "Kernel", "Dispatch")
        )
        assert int(call["Start_Timestamp"]) < start < int(call["End_Timestamp"]) + 9e6
    (last,) = matching(kernels, where={"Kernel_Name": "reduce"})
    assert list(last.values())[10:] == ["16", "512", "128", "1", "1", "512", "2", "1"]
    assert len({line["Queue_Id"] for line in kernels}) == 2
    assert [list(line.values())[:4] for line in copies] == [
        ["MEMORY_COPY", "MEMORY_COPY_HOST_TO_DEVICE", "0", "1"],
        ["MEMORY_COPY", "MEMORY_COPY_DEVICE_TO_HOST", "1", "0"],
    ]
    assert all(by_id[line["Correlation_Id"]]["Function"].endswith("MemcpyAsync") for line in copies)
    assert list(table("out_kernel_stats.csv")[0].values())[:3] == [ADD, "3", "12000000"]
    domains = {"CUDA_RUNTIME", "CUDA_DRIVER"} if gpu.vendor == "cuda" else {"HIP_RUNTIME", "HIP_COMPILER", "HSA_CORE"}
    domains |= set() if gpu.vendor == "cuda" else {"HSA_AMD_EXT", "HSA_IMAGE_EXT", "HSA_FINALIZE_EXT"}
    assert {line["Domain"] for line in calls} == {f"{name}_API" for name in {*domains, "MARKER_CORE"}}


def flows(path):
    sql = """select a.name launcher, b.name work, b.track_id, b.dur from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in"""
    return perfetto_rows(path, sql)


def test_queues_and_flows_in_each_format(gpu):
    more = ["--hsa-trace"] if gpu.kind == "rocm7" else []
    gpu.launch(f"--{gpu.api}-trace", *more, "--kernel-trace", "--output-format", "pftrace", "json", "otf2", "ctf")
    for end in ("pftrace", "json"):
        found = flows(f"out_results.{end}")
        assert Counter(flow["work"] for flow in found) == KERNELS and len({flow["track_id"] for flow in found}) == 2
        assert {flow["launcher"] for flow in found} == {f"{gpu.api}LaunchKernel"}
        assert sum(flow["dur"] for flow in found) == 19e6
    events = ctf_events("out_results.ctf")
    ids = [
        sorted(e["fields"]["correlation_id"] for e in events if e["event"] == end)
        for end in ("gpu_launch", "gpu_start")
    ]
    assert ids[0] == ids[1] and len(ids[0]) == 6
    assert Counter(e["fields"]["name"] for e in events if e["event"] == "region_end") >= Counter(KERNELS)
    text = otf2_text("out_results.otf2")
    assert Counter(re.findall(r'"correlation_id" <0>, Value: (\d+)', text)) == dict.fromkeys(ids[0], 2)
    queues = re.findall(
        r'Name: "GPU [^"]*" <\d+>, Type: ACCELERATOR', shell("otf2-print", "-G", "out_results.otf2").stdout
    )
    assert len(queues) == 2 and text.count(f'"{ADD}"') == 6


def test_no_gpu_or_no_library_costs_one_warning(gpu, cali):
    nowhere = {"CALI_ROCPROFILER_LIBRARY": "/missing", "CALI_CUPTI_LIBRARY": "/missing"}
    for env, cause in (({"STAND_IN_HAS_NO_GPU": "1"}, "no GPU"), (nowhere, "/missing")):
        for recipe in (f"runtime-report,{gpu.vendor}.gputime", f"{gpu.vendor}-activity-report"):
            done = gpu.run(CONFIG=f"{recipe},output=stdout", env=env)
            assert row(done.stdout, "solve") and cause in done.stderr and len(done.stderr.splitlines()) == 1
    done = cali.launch("--kernel-trace", "-o", "out", "--", cali.build("ticks.c"), 1, 0, env=nowhere)
    assert len(done.stderr.splitlines()) == 2 and "--kernel-trace is left out" in done.stderr


def test_nvidias_own_library_without_a_driver(cali):
    done = cali.run(
        "ticks.c",
        1,
        0,
        CONFIG="runtime-report,cuda.gputime",
        CUPTI_LIBRARY=NVIDIA_HEADERS.parent / "lib/libcupti.so.13",
    )
    assert row(done.stderr, "tick") and ("CUPTI cannot start" in done.stderr) != Path("/dev/nvidiactl").exists()


@pytest.mark.parametrize("recipe", ["nvtx", "roctx"])
def test_regions_are_forwarded(cali, recipe):
    library = Path("librocprofiler-sdk-roctx.so.1").resolve()
    shell("cc", "-shared", "-fPIC", *STRICT, "-isystem", NVIDIA_HEADERS, STAND_INS / "ranges.c", "-o", library)
    env = {"LD_LIBRARY_PATH": ".", "NVTX_INJECTION64_PATH": str(library)}
    assert cali.run("ticks.c", 2, 0, CONFIG=recipe, env=env).stdout == "main(tick()tick())"
    assert len(cali.run("ticks.c", 2, 0, CONFIG=recipe, env={"ROCM_PATH": "/missing"}).stderr.splitlines()) == 1


def test_the_stand_ins_agree_with_the_vendors_headers():
    records = ["-DKERNEL_RECORD=CUpti_ActivityKernel13", "-DCOPY_RECORD=CUpti_ActivityMemcpy7"]
    records += ["-DPEER_COPY_RECORD=CUpti_ActivityMemcpyPtoP5"]
    shell("cc", "-fsyntax-only", *STRICT, *records, "-isystem", NVIDIA_HEADERS, STAND_INS / "check_cupti.c")
    if not (headers := Path(sys.prefix) / "rocm").exists():
        pytest.skip("the headers of rocprofiler-sdk are not installed")
    flags = ["-DSDK_VERSION=10200", "-D__HIP_PLATFORM_AMD__", "-isystem", headers]
    # The wheel's headers of HIP are older than those of the SDK, and lack these types.
    flags += ["-DhipArrayMemoryRequirements=hipExtent", "-Dt_hipMipmappedArrayGetMemoryRequirements=t_hipMissing"]
    shell("cc", "-fsyntax-only", *STRICT, *flags, STAND_INS / "check_rocprofiler.c")
