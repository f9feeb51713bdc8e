"""ROCm's libraries in each order of their starts and ends, its counters and its allocations. See programs/rocm.c."""

import re
from collections import Counter
from pathlib import Path

import pytest
from gpus import Gpu, inclusive_times
from harness import CURRENT, environment, matching, read, row, shell, table, totals
from mpis import Mpi
from timeline_readers import perfetto_rows

SPOT = "spot(output=run.cali,rocm.gputime)"
EARLY = "CALI_ROCPROFILER_EARLY=true"


class Rocm(Gpu):
    def __init__(self, kind, cali, is_linked=False):
        super().__init__(kind, cali)
        self.program = cali.build("rocm.c", "-ldl", *(self.libraries if is_linked else []))

    def steps(self, steps, recipe=SPOT, **settings):
        return self.run(recipe, *steps.split(), **settings)


@pytest.fixture(params=["rocm6", "rocm7"])
def rocm(request, cali):
    return Rocm(request.param, cali)


@pytest.fixture
def rocm7(cali):
    return Rocm("rocm7", cali)


@pytest.mark.parametrize("driver", ["missing", "unreadable", "fatal", "exiting"])
def test_a_driver_that_the_sdk_cannot_read_costs_one_warning(rocm, driver):
    env, recipe = {"STAND_IN_DRIVER": driver}, "runtime-report,rocm.gputime,output=stdout"
    managed = rocm.steps("handlers write add start work flush", recipe, env=env)
    assert Path("written").read_text() == "once"
    for done in (managed, rocm.steps("work", env=env, CONFIG=recipe)):
        assert row(done.stdout, "work") and len(done.stderr.splitlines()) == 1 and "no GPU" in done.stderr
    launched = rocm.cali.launch("--kernel-trace", "-o", "out", "--", "true", env=rocm.env | env)
    assert "--kernel-trace is left out" in launched.stderr


def test_a_child_that_waits_for_a_lock_is_replaced(rocm7):
    done = rocm7.steps("add start work flush", env={"STAND_IN_DRIVER": "locked"})
    assert done.stderr == "" and inclusive_times() == {"work": 6}


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        "add start work",
        "add hsa start work",
        "add hip roctx start work",
        "load add start work",
        "hsa hsa-down add start work",
        "add start hsa hsa-down work",
        "add start hsa work hsa-down",
    ],
)
def test_orders_that_lose_nothing(rocm, steps, is_linked):
    done = Rocm(rocm.kind, rocm.cali, is_linked).steps(f"{steps} range flush")
    assert done.stderr == "" and inclusive_times() == {"work": 6, "range": 7}


@pytest.mark.parametrize("first", ["hsa add", "hsa hsa add", "roctx add", "hsa roctx add", "hsa add hip"])
def test_rocm_7_hands_over_the_tables_that_were_missed(rocm7, first):
    ends = "hsa-down " * first.count("hsa")
    done = rocm7.steps(f"{first} start work {ends} range flush")
    assert done.stderr == "" and inclusive_times() == {"work": 6, "range": 7}


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    ("kind", "first", "cause"),
    [
        ("rocm6", "hsa", "HSA started"),
        ("rocm6", "hip", "HSA and HIP started"),
        ("rocm6", "roctx", "ROCTx started"),
        ("rocm7", "hip", "the streams that it had used"),
    ],
)
def test_a_library_that_has_started_unseen_gets_a_warning_whose_remedy_works(cali, kind, first, cause, is_linked):
    rocm, steps = Rocm(kind, cali, is_linked), f"{first} add start work range flush"
    (warning,) = [line for line in rocm.steps(steps).stderr.splitlines() if EARLY in line]
    assert cause in warning
    assert rocm.steps(steps, ROCPROFILER_EARLY="true").stderr == "" and inclusive_times() == {"work": 6, "range": 7}


@pytest.mark.parametrize("env", [{"ROCPROFILER_REGISTER_ENABLED": "0"}, {"HSA_TOOLS_DISABLE_REGISTER": "1"}])
def test_a_setting_that_hides_a_library_is_named(rocm, env):
    assert f"Unset {next(iter(env))}" in rocm.steps("add start work flush", env=env).stderr


def test_a_program_that_never_calls_hip_gets_no_advice(rocm):
    assert EARLY not in Rocm(rocm.kind, rocm.cali, is_linked=True).steps("add start flush").stderr


@pytest.mark.parametrize("is_linked", [False, True])
def test_the_sdk_ends_before_hsa(rocm, is_linked):
    rocm = Rocm(rocm.kind, rocm.cali, is_linked)
    assert rocm.steps("work", CONFIG=SPOT).stderr == "" and inclusive_times() == {"work": 6}
    assert rocm.steps("hsa add start work flush").stderr.count("ends after HSA") == 0


@pytest.mark.parametrize("is_linked", [False, True])
def test_an_sdk_that_does_not_tell_of_its_tables(rocm, is_linked):
    rocm, env = Rocm(rocm.kind, rocm.cali, is_linked), {"STAND_IN_KEEPS_ITS_TABLES": "1"}
    for steps, settings in [("work", {"CONFIG": SPOT}), ("add hsa start work hsa-down flush", {})]:
        assert rocm.steps(steps, env=env, **settings).stderr == "" and inclusive_times() == {"work": 6}
    flags = ["--kernel-trace", "-o", "out", "--", rocm.program, "", "work"]
    assert "ends after HSA" not in rocm.cali.launch(*flags, env=rocm.env | env).stderr
    assert ("HSA started" in rocm.steps("hsa add start work flush", env=env).stderr) == (rocm.kind == "rocm6")
    done = Gpu(rocm.kind, rocm.cali).run("launches-late", CONFIG=SPOT, env=env)
    assert done.stderr == "" and inclusive_times()["teardown"] == 10


def test_each_gpu_has_its_logical_id_in_each_format(rocm):
    env, formats = rocm.env | {"STAND_IN_HAS_TWO_GPUS": "1"}, ["csv", "pftrace", "json", "otf2"]
    rocm.steps("work", CONFIG="event-trace(rocm.activities,output=t.cali)", env=env)
    assert totals(read("t.cali")[0], "rocm.agent", "rocm.activity.duration") == {"1": 2e6, "2": 4e6}
    rocm.cali.launch("--kernel-trace", "-o", "out", "-f", *formats, "--", rocm.program, "", "work", env=env)
    assert Counter(kernel["Agent_Id"] for kernel in table("out_kernel_trace.csv")) == {"1": 2, "2": 1}
    for end in ("pftrace", "json", "def"):
        text = Path(f"out_results.{end}").read_text(errors="replace")
        assert set(re.findall(r"agent (\d) queue (\d)", text)) == {("1", "1"), ("2", "2")}


def test_the_sdk_is_found_beside_a_hip_that_is_loaded_locally(rocm7):
    folder = rocm7.env["LD_LIBRARY_PATH"]
    program = rocm7.cali.build("rocm.c", "-ldl", f"-Wl,--enable-new-dtags,-rpath,{folder}")
    done = shell(program, SPOT, "load", "add", "start", "work", "flush", env=environment(CURRENT))
    assert done.stderr == "" and inclusive_times() == {"work": 6}


def test_with_hsa_traced_all_kernels_of_a_call_to_hip_join_it(rocm7):
    flags = ["--runtime-trace", "-o", "out", "--output-format", "csv", "pftrace", "json"]
    rocm7.cali.launch(*flags, "--", rocm7.program, "", "work", "graph", env=rocm7.env)
    hip, hsa = (
        {r["Correlation_Id"]: r["Function"] for r in table(f"out_{api}_api_trace.csv")} for api in ("hip", "hsa")
    )
    launchers = Counter(hip[kernel["Correlation_Id"]] for kernel in table("out_kernel_trace.csv"))
    assert launchers == {"hipLaunchKernel": 3, "hipGraphLaunch": 3} and not hip.keys() & hsa.keys()
    assert Counter(hsa.values())["hsa_signal_store_screlease"] == 6
    sql = """select call.name from flow join slice launch on launch.id = slice_out join slice call
        on call.name glob 'hip*' and launch.ts between call.ts and call.ts + call.dur
        where launch.name not glob 'hsa*'"""
    for path in ("out_results.pftrace", "out_results.json"):
        assert Counter(flow["name"] for flow in perfetto_rows(path, sql)) == launchers


@pytest.mark.parametrize("ranks", ["false", "true"])
def test_activity_statistics_weigh_all_queues_runs_alike(rocm7, ranks):
    done = rocm7.steps(
        "work", CONFIG=f"runtime-report,rocm.activity.stats,aggregate_across_ranks={ranks},output=stdout"
    )
    assert re.search(r"Kernel +GPU invoc\. +Nsec/invoc \(min\) +Nsec/invoc \(avg\) +Nsec/invoc \(max\)", done.stdout)
    assert [float(cell) for cell in done.stdout.split("sweep")[1].split()[:4]] == [3, 1e6, 2e6, 4e6]


def test_activity_statistics_weigh_all_ranks_runs_alike(rocm7):
    program = rocm7.cali.build("rocm.c", "-ldl", "-Wl,--no-as-needed", compiler="mpicc.mpich")
    recipe = "runtime-report,rocm.activity.stats,output=stdout"
    library = f"LD_LIBRARY_PATH={rocm7.env['LD_LIBRARY_PATH']}"
    steps = [f"add mpi start {work} flush mpi-down".split() for work in ("work", "long")]
    done = Mpi("mpich", rocm7.cali).mix(*(["env", library, program, recipe, *own] for own in steps))
    assert [float(cell) for cell in done.stdout.split("sweep")[1].split()[:4]] == [4, 1e6, 4e6, 10e6]


@pytest.mark.parametrize("kind", ["rocm6.4", "rocm7"])
def test_allocation_statistics(cali, kind):
    done = Rocm(kind, cali).steps("allocate", CONFIG="runtime-profile,rocm.alloc.stats,output=run.cali")
    names = ["max#max#alloc.region.highwatermark", "max#alloc.tally", "sum#alloc.count", "avg#avg#alloc.size"]
    records = matching(read("run.cali")[0], "sum#alloc.count")
    found = {"/".join(r["path"]): [float(r[name]) for name in [*names, "max#max#alloc.size"]] for r in records}
    assert done.stderr == ""
    assert found == {"grid/hipMalloc": [4000, 4000, 2, 2000, 3000], "halo/hipMalloc": [1500, 500, 1, 500, 500]}


def test_empty_columns_of_allocations_are_explained(rocm7):
    assert "no allocation by ROCm was seen" in rocm7.steps("work", CONFIG="runtime-report,rocm.alloc.stats").stderr
    done = rocm7.steps("work", CONFIG="runtime-report,rocm.alloc.stats", env={"STAND_IN_HAS_NO_GPU": "1"})
    assert "no GPU" in done.stderr and "sysalloc" not in done.stderr


def test_counters_of_each_kernel_are_in_its_region(rocm7):
    done = rocm7.steps("work graph", CONFIG='event-trace(output=t.cali,rocm.counters="SQ_WAVES, grbm_count")')
    records = matching(read("t.cali")[0], "rocm.dispatch_id", where={"rocm.kernel.name": "sweep"})
    assert done.stderr == "" and totals(records, "region", "rocm.GRBM_COUNT") == {"work": 1.5, "graph": 1.5}
    assert totals(records, "region", "rocm.SQ_WAVES") == {"work": 201 * 6, "graph": 201 * 15}
    assert totals(records, "rocm.dim.DIMENSION_SHADER_ENGINE", "rocm.SQ_WAVES") == {"0": 2100, "1": 2121}
    assert totals(records, "rocm.dispatch_id", "rocm.SQ_WAVES")["2"] == 402


def test_counters_are_aggregated_beside_activities(rocm7):
    settings = {"ROCPROFILER_COUNTERS": "SQ_WAVES", "ROCPROFILER_ENABLE_ACTIVITY_TRACING": "true"}
    query = "select rocm.kernel.name,sum(sum#rocm.SQ_WAVES),sum(sum#rocm.activity.count) group by rocm.kernel.name"
    done = rocm7.steps("work", SERVICES_ENABLE="event,rocprofiler,aggregate,report", REPORT_CONFIG=query, **settings)
    assert row(done.stdout, "sweep") == [1206, 3]


def test_a_counter_that_cannot_be_had_costs_only_itself(rocm7):
    done = rocm7.steps("work", CONFIG='event-trace(output=t.cali,rocm.counters="TCC_HIT,SQ_WAVES,NONE")')
    assert "no counter NONE" in done.stderr and "cannot count TCC_HIT" in done.stderr
    assert totals(read("t.cali")[0], "region", "rocm.SQ_WAVES") == {"work": 1206}


@pytest.mark.parametrize(
    ("kind", "option", "env", "cause"),
    [
        ("rocm6", "event-trace(rocm.counters=SQ_WAVES", {}, "ROCm 7.0"),
        ("rocm7", "event-trace(rocm.counters=SQ_WAVES", {"STAND_IN_HAS_NO_COUNTERS": "1"}, "ROCPROFILER_METRICS_PATH"),
        ("rocm6", "runtime-profile(rocm.alloc.stats", {}, "ROCm 6.4"),
    ],
)
def test_what_an_install_lacks_is_named(cali, kind, option, env, cause):
    done = Rocm(kind, cali).steps("work", CONFIG=f"{option},output=t.cali)", env=env)
    assert cause in done.stderr and matching(read("t.cali")[0], where={"rocm.api": "hipLaunchKernel"})
