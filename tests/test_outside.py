"""What lies outside all regions has a row under cali-run, and with outside_regions. See programs/outside.c."""

import re
from pathlib import Path

import hatchet
import pytest
import thicket
from harness import read, table
from mpis import Mpi

OUTSIDE = "(no region)"
CSV = "runtime-report,output.format=csv,output=run.csv"


def program(cali, has_marks):
    return cali.build("outside.c", "-DMARKS") if has_marks else cali.build("outside.c", linked=False)


def own_times(done):
    return {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", done.stdout)}


def rows():
    return {row["Path"]: row for row in table("run.csv")}


@pytest.mark.alone
@pytest.mark.parametrize("way", ["launched", "unmarked", "linked", "checkpoints"])
def test_the_rows_add_up_to_the_run(cali, way):
    config = "spot,output=run.cali" + (",checkpoint=0.02" if way == "checkpoints" else "")
    if way == "linked":
        done = cali.run("outside.c", flags=["-DMARKS"], CONFIG=config + ",outside_regions")
    else:
        done = cali.launch("--config", config, "--", program(cali, way != "unmarked"))
    own, (records, facts) = own_times(done), read("run.cali")
    times = {r["path"][0]: float(r["sum#inclusive#sum#time.duration"]) for r in records}
    assert times[OUTSIDE] > own["before"] + own["after"] + (own["inside"] if way == "unmarked" else 0)
    assert times.get("work", 0) >= (0 if way == "unmarked" else own["inside"]) and done.stderr == ""
    assert sum(times.values()) == pytest.approx(float(facts["cali.run.elapsed"]), abs=0.03)
    assert float(facts["cali.run.unrecorded"]) == 0


def test_the_report_without_options_has_the_row(cali):
    done = cali.launch("-o", "job", "--", program(cali, True))
    own, outside = own_times(done), cali.explained("job.cali")["region_time"]["outside"]
    assert OUTSIDE in done.stderr and outside > own["before"] + own["after"]


def test_a_pause_is_not_outside(cali):
    own = own_times(cali.launch("--config", CSV + ",spot(output=run.cali)", "--", program(cali, True), "pause"))
    elapsed = float(read("run.cali")[1]["cali.run.elapsed"])
    assert own["before"] + own["after"] < float(rows()[OUTSIDE]["Time (E)"]) < elapsed - own["paused"]


@pytest.mark.parametrize("has_marks", [True, False])
def test_all_threads_bring_their_bytes_and_no_idle_time(cali, has_marks):
    config = CSV + ",io.bytes,alloc.stats,spot(output=run.cali)"
    done = cali.launch("--config", config, "--", program(cali, has_marks), "threads")
    outside = rows()[OUTSIDE]
    assert int(outside["Bytes written"]) == 4321 + len(done.stdout) and int(outside["Max Bytes/alloc"]) == 7000000
    assert int(outside["Mem HWM"]) >= 7000000
    assert 0.35 < float(outside["Time (E)"]) < float(read("run.cali")[1]["cali.run.elapsed"]) + 0.1


def test_every_rank_has_its_time_outside(cali):
    unmarked = cali.build("outside.c", "-DRANKS", compiler="mpicc.mpich", linked=False)
    Mpi("mpich", cali).launch(2, cali.tool("cali-run"), "--config", CSV + ",profile.mpi", "--", unmarked)
    outside = rows()[OUTSIDE]
    assert float(outside["Min time/rank"]) > 0.18 and float(outside["Max time/rank"]) > 0.28


def test_a_script_is_reported_only_if_nothing_in_it_is(cali):
    for has_marks in (True, False):
        script = f"{program(cali, has_marks)}; /bin/true; exit 0"
        report = cali.launch("--config", "runtime-report", "--", "sh", "-c", script).stderr
        assert (report.count("Path"), report.count(OUTSIDE), "work" in report) == (1, 1, has_marks)


def test_only_the_programs_that_have_something_are_reported_each_with_its_name(cali):
    marked, config = program(cali, True), "runtime-report,io.bytes"
    report = cali.launch("--config", config, "--", "sh", "-c", f"sleep 0; /bin/echo abc >out; {marked}; exit 0").stderr
    assert re.findall(r"^(\S+) \(process \d+\):\nPath", report, re.M) == ["echo", Path(marked).name]
    assert report.count("Path") == 2
    for command in (["sleep", "0"], [marked]):
        assert cali.launch("--config", config, "--", *command).stderr.startswith("Path")


def uncovered(messages):
    ((covered, elapsed),) = re.findall(r"covers ([\d.]+) s of the run's ([\d.]+) s", messages)
    assert float(covered) > 0.18
    return float(elapsed) - float(covered)


def test_the_launcher_says_what_a_script_adds_to_the_run(cali):
    done = cali.launch("--config", CSV, "--", "sh", "-c", f"sleep 0.4; {program(cali, True)}; exit 0")
    assert uncovered(done.stderr) > 0.39 and "MPI" not in done.stderr


def test_the_launcher_says_what_follows_the_end_of_mpi(cali):
    ranked = cali.build("outside.c", "-DMARKS", "-DRANKS", compiler="mpicc.mpich")
    done = Mpi("mpich", cali).launch(2, cali.tool("cali-run"), "--config", CSV, "--", ranked, "tail")
    assert uncovered(done.stderr) > 0.39 and "MPI_Finalize" in done.stderr


@pytest.mark.alone
def test_a_call_for_output_is_no_visit(cali):
    cali.run("outside.c", "writes", flags=["-DMARKS"], CONFIG=CSV + ",region.stats,io.bytes")
    steps = rows()["steps"]
    assert (steps["Visits"], steps["Bytes written"]) == ("1", "30")
    times = [float(steps[f"Nsec/visit ({name})"]) / 1e9 for name in ("min", "avg", "max")]
    assert times == pytest.approx([float(steps["Time (I)"])] * 3, abs=1e-4) and min(times) > 0.03


def test_a_linked_program_keeps_its_rows(cali):
    cali.run("outside.c", flags=["-DMARKS"], CONFIG=CSV)
    assert list(rows()) == ["work"] and float(rows()["work"]["Time % (E)"]) == pytest.approx(100)


@pytest.mark.parametrize(
    "config, reason",
    [("runtime-report,outside_regions=false", "outside_regions shows"), ("loop-report", "no marked loop")],
)
def test_a_report_without_rows_says_why(cali, config, reason):
    done = cali.launch("--config", config + ",exclude_regions=work,output=stderr", "--", program(cali, True))
    assert re.search(f"The report has no rows, because .*{reason}", done.stderr) and "Time" not in done.stderr


@pytest.mark.alone
def test_hatchet_and_thicket_show_a_program_without_marks(cali):
    recipes = ["spot", "runtime-profile", "sample-profile", "sample-profile"]
    config = ",".join(f"{name}(output={at}.cali{',callpath' * (at == 3)})" for at, name in enumerate(recipes))
    cali.launch("--config", config, "--", program(cali, False), "compute")
    for at, (name, column, least) in enumerate(
        [
            (OUTSIDE, "Avg time/rank", 0.28),
            (OUTSIDE, "time", 0.28),
            ("compute", "time", 0.05),
            ("compute", "time", 0.05),
        ]
    ):
        path = f"{at}.cali"
        for loaded in (
            hatchet.GraphFrame.from_caliperreader(path),
            thicket.Thicket.from_caliperreader(path, disable_tqdm=True),
        ):
            assert loaded.dataframe.groupby("name")[column].sum()[name] > least
