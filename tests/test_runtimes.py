"""OpenMP and Kokkos, with the real runtimes. See openmp.c, constructs.c and kokkos/kernels.cpp in programs/."""

import json
from collections import Counter
from pathlib import Path

import pytest
from harness import CURRENT, environment, matching, read, row, shell, table
from pytest import approx

PROFILE = "runtime-profile,output=stdout,output.format=json"
REPORT = "runtime-report,profile.kokkos,region.count,output=stdout"


def openmp(cali, *arguments, compiler="clang", env=(), **settings):
    program = cali.build("openmp.c", "-fopenmp", compiler=compiler)
    return shell(program, *arguments, env={**environment({**CURRENT, **settings}), **dict(env)})


def by_path(done):
    return {record.get("path"): record for record in json.loads(done.stdout)}


@pytest.mark.parametrize("way", ["clang", "gcc", "manager"])
@pytest.mark.alone
def test_work_and_barriers_belong_to_the_region_around_them(cali, way):
    config = f"{PROFILE},openmp.efficiency"
    options = {"compiler": "gcc", "env": {"LD_PRELOAD": "libomp.so.5"}} if way == "gcc" else {}
    done = openmp(cali, config, USE_OMPT="true") if way == "manager" else openmp(cali, CONFIG=config, **options)
    rows = by_path(done)
    assert set(rows) - {None} == {"uneven", "uneven/part", "serial"} and done.stderr == ""
    assert rows["uneven/part"]["Time (work)"] == approx(0.16, abs=0.05)
    # The worker is idle through "serial", which is no time in a barrier.
    assert rows["uneven"]["Time (barrier)"] == approx(0.08, abs=0.05) and rows["uneven"]["Work %"] == approx(67, abs=15)
    assert rows["serial"]["time"] == approx(0.2, abs=0.05) and not rows["serial"].get("Time (barrier)")


@pytest.mark.alone
def test_the_idle_time_of_workers_is_no_overhead(cali):
    done = openmp(cali, CONFIG=f"{PROFILE},openmp.times,overhead")
    assert 0 < by_path(done)["uneven"]["Overhead"] < 0.05


@pytest.mark.alone
def test_a_branch_has_the_work_of_its_team(cali):
    rows = by_path(openmp(cali, CONFIG=f"{PROFILE},openmp.times,include_branches=uneven"))
    assert rows["uneven/part"]["Time (work)"] == approx(0.16, abs=0.05) and "serial" not in rows


@pytest.mark.alone
def test_the_report_and_its_threads(cali):
    report = openmp(cali, CONFIG="openmp-report,output=stdout").stdout
    assert row(report, "uneven")[:3] == approx([2, 0.12, 0.24], abs=0.06) and "Barrier %" in report
    records = json.loads(openmp(cali, CONFIG=f"{PROFILE},openmp.threads").stdout)
    parts = {int(record["Thread"]): record["time"] for record in matching(records, where={"path": "uneven/part"})}
    assert parts == approx({0: 0.04, 1: 0.12}, abs=0.03)
    assert "worker" in openmp(cali, CONFIG="openmp-report,show_regions=false,show_thread_type,output=stdout").stdout


def constructs(cali, name, options, compiler="clang"):
    env = environment({**CURRENT, "CONFIG": f"{PROFILE},openmp.times,{options}"})
    program = cali.build("constructs.c", "-fopenmp", compiler=compiler)
    done = shell(program, name, env={**env, "LD_PRELOAD": "libomp.so.5", "KMP_TEAMS_THREAD_LIMIT": "2"})
    # In these, a team may spend all its time in some region outside OpenMP's work.
    sentences = int(name in ("single", "nowait"))
    assert done.stderr.count("\n") == done.stderr.count('"Time (work)" is empty in some rows') <= sentences
    return by_path(done)


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
@pytest.mark.alone
def test_a_single_ends(cali, compiler):
    rows = constructs(cali, "single", "region.count", compiler)
    assert rows["main/part"]["Time (work)"] == approx(0.08, abs=0.03) and not rows["main/after"].get("Time (work)")
    assert rows["main"]["Time (barrier)"] >= 0.07
    rows = constructs(cali, "nowait", "region.count", compiler)
    assert (rows["main/step"]["Calls"], rows["main/step/part"]["Calls"]) == (8, 4)


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
@pytest.mark.parametrize("name", ["tasks", "taskloop"])
@pytest.mark.alone
def test_tasks_are_work(cali, name, compiler):
    rows = constructs(cali, name, "region.count", compiler)
    assert rows["main/part"]["Time (work)"] == approx(0.16, abs=0.05) and not rows["main/part"].get("Time (barrier)")
    assert [rows[path]["Calls"] for path in ("main", "main/part", "main/tail")] == [1, 8, 1]


def test_constructs_are_no_visits(cali):
    main = constructs(cali, "single", "region.stats")["main"]
    assert main["Visits"] == 1 and main["Nsec/visit (min)"] == main["Nsec/visit (max)"] > 0.22e9


@pytest.mark.alone
def test_the_teams_of_a_league_are_not_charged_for_idling(cali):
    rows = constructs(cali, "teams", "region.count")
    assert set(rows) - {None} == {"main", "main/part", "main/tail"} and rows["main/part"]["Calls"] == 8
    assert sum(record.get("Time (barrier)", 0) for record in rows.values()) < 0.06


def test_a_trace_of_a_program_without_marks(cali):
    Path("plain.c").write_text(
        "int main(void) {\n#pragma omp parallel for num_threads(2)\nfor (int i = 0; i < 9; i++);\n}"
    )
    shell("clang", "-fopenmp", "plain.c", "-o", "plain")
    cali.launch("--config", "event-trace,trace.openmp,output=t.cali", "--", "./plain")
    cali.export("-o", "t.csv", "t.cali")
    assert Counter(line["Function"] for line in table("t.csv")) >= Counter(
        {"omp.parallel": 1, "loop": 2, "barrier_implicit": 2}
    )


@pytest.mark.parametrize(
    ("compiler", "arguments", "remedy"),
    [("gcc", [], "LD_PRELOAD=libomp.so.5"), ("clang", ["openmp-report"], "CALI_USE_OMPT=true")],
)
@pytest.mark.alone
def test_a_runtime_that_cannot_report_costs_one_warning(cali, compiler, arguments, remedy):
    done = openmp(cali, *arguments, compiler=compiler, **({} if arguments else {"CONFIG": "openmp-report"}))
    (warning,) = [line for line in done.stderr.splitlines() if "CALIPER" in line]
    assert remedy in warning and row(done.stderr, "serial")[0] == approx(0.2, abs=0.05)


def kokkos(cali, *flags):
    if not Path("/usr/include/trilinos/Kokkos_Core.hpp").exists():
        pytest.skip("Kokkos is not installed")
    return cali.build(
        "kokkos/kernels.cpp", "-isystem/usr/include/trilinos", "-ltrilinos_kokkoscore", *flags, linked=not flags
    )


def test_kokkos_finds_the_library_by_itself(cali):
    settings = {"CONFIG": f"{REPORT},event-trace(trace.kokkos,output=t.cali)", "STRICT": "true", **CURRENT}
    report = shell(kokkos(cali), env=environment(settings)).stdout
    assert [row(report, name)[-1] for name in ("solve", "fill", "sum", "offsets")] == [
        1,
        3,
        1,
        1,
    ] and "\n    fill " in report
    kinds = {
        r["event.end#region"]: r["kernel_type"][-1]
        for r in matching(read("t.cali")[0], "event.end#region")
        if len(r["path"]) == 3
    }
    assert kinds == {"fill": "kokkos.parallel_for", "sum": "kokkos.parallel_reduce", "offsets": "kokkos.parallel_scan"}


def test_kokkos_in_a_program_without_marks(cali):
    program, library = kokkos(cali, "-DCALI_DISABLE"), cali.prefix / "lib/libcaliper.so"
    assert row(cali.launch("--config", REPORT, "--", program).stdout, "fill")[-1] == 3
    assert row(cali.launch("--config", REPORT, "--", "timeout", 30, program).stdout, "fill")[-1] == 3
    assert (
        row(shell(program, f"--kokkos-tools-library={library}", f"--kokkos-tools-args={REPORT}").stdout, "fill")[-1]
        == 3
    )


def test_a_kokkos_that_has_not_loaded_the_library_is_pointed_out(cali):
    assert "KOKKOS_TOOLS_LIBS=" in cali.run("ticks.c", 1, 0, CONFIG=REPORT).stderr
