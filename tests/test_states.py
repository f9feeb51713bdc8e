"""The states of samples, the parts of the elapsed time, and the folding of MPI. See programs/states.c."""

import re
from pathlib import Path

import pytest
from harness import environment, matching, read, shell, totals
from pytest import approx

FUNCTION = "source.function#cali.sampler.pc"
PATH = "source.function#callpath.address"
FREQUENCY = 200
SETTINGS = {
    "SERVICES_ENABLE": "sampler,activity,callpath,symbollookup,aggregate,recorder",
    "SAMPLER_FREQUENCY": str(FREQUENCY),
    "AGGREGATE_KEY": "sample.state,sample.part,callpath.address,cali.sampler.pc",
    "RECORDER_FILENAME": "run.cali",
}


def run(cali, scenario, **settings):
    """The parts by the program's own clock, the records and the globals."""
    printed = cali.run("states.c", scenario, flags=["-fopenmp"], **{**SETTINGS, **settings}).stdout
    own = {part: float(seconds) for part, seconds in re.findall(r"(\w+)=([-\d.]+)", printed)}
    return own, *read(max(Path().glob("*.cali"), key=lambda path: path.stat().st_mtime_ns))


def parts(records):
    return totals(records, "activity.part", "activity.time")


def sampled(records, key):
    return {value: count / FREQUENCY for value, count in totals(records, key, "count").items()}


def are_close(seconds, own, margin=0.12):
    return {part: seconds.get(part, 0) for part in own} == approx(own, abs=margin) and "mpi" not in seconds


@pytest.mark.alone
@pytest.mark.parametrize("scenario", ["sleeps", "syncs", "reads_directly", "prints", "pipes", "shares", "yields"])
def test_the_parts_of_one_thread(cali, scenario):
    own, records, facts = run(cali, scenario)
    assert parts(records).total() == approx(float(facts["cali.run.elapsed"]), abs=1e-3)
    assert are_close(parts(records), own) and are_close(sampled(records, "sample.part"), own), (own, parts(records))
    # The process's CPU time also has its start and the library's threads.
    assert -0.02 < float(facts["cali.run.cpu"]) - sampled(records, "sample.state").get("running", 0) < 0.06


@pytest.mark.alone
@pytest.mark.parametrize("scenario", ["joins", "in_team", "wakes_late", "starts_late", "forks"])
def test_the_parts_of_a_process(cali, scenario):
    own, records, facts = run(cali, scenario)
    assert parts(records).total() == approx(float(facts["cali.run.elapsed"]), abs=1e-3)
    assert are_close(parts(records), own, 0.17), (own, parts(records))


@pytest.mark.alone
@pytest.mark.parametrize("scenario", ["pauses", "clears"])
def test_only_the_time_that_is_collected_has_parts(cali, scenario):
    own, records, _ = run(cali, scenario, SERVICES_ENABLE="sampler,activity,aggregate,recorder")
    assert are_close(parts(records), own, 0.08), (own, parts(records))
    spans = [(float(row["activity.from"]), float(row["activity.until"])) for row in matching(records, "activity.time")]
    assert not [span for span in spans if span[0] < {"pauses": 0.4, "clears": 0.1}[scenario] < span[1]]


def test_a_brief_process_has_its_cpu_time(cali):
    _, records, facts = run(cali, "nothing", SAMPLER_FREQUENCY="1")
    assert parts(records).total() == approx(float(facts["cali.run.elapsed"]), abs=1e-3)
    assert parts(records)["compute"] > 0.3 * float(facts["cali.run.cpu"])
    assert {row["spot.channel"] for row in matching(records, "activity.time")} == {"activity"}


def test_samples_have_states_only_on_request(cali):
    for states in (False, True):
        settings = {"SERVICES_ENABLE": "sampler,aggregate,recorder", "SAMPLER_STATES": str(states)}
        records = run(cali, "pauses", **settings)[1]
        assert records and all(("sample.state" in row) == ("sample.part" in row) == states for row in records)


@pytest.mark.parametrize("settings", [{"SERVICES_ENABLE": "activity,recorder"}, {"SAMPLER_CLOCK": "cpu"}], ids=str)
def test_activity_says_what_it_needs(cali, settings):
    done = shell(cali.build("states.c", "-fopenmp"), env=environment({**SETTINGS, **settings}))
    assert "the activity service is off: it needs the sampler service with the wall clock" in done.stderr


@pytest.mark.alone
@pytest.mark.parametrize(("source", "hooks"), [("folded.c", ""), ("folded.c", "all"), ("folded.F90", "")])
def test_mpi_is_folded_into_the_call_that_the_program_made(cali, mpi, source, hooks):
    settings = {**SETTINGS, "SAMPLER_FOLD_MPI": "true", "RECORDER_FILENAME": "%mpi.rank%.cali"}
    settings |= {"SERVICES_ENABLE": f"mpi,{SETTINGS['SERVICES_ENABLE']}", "MPI_WHITELIST": hooks}
    mpi.launch(2, cali.tool("cali-run"), "--", mpi.build(source, "-O2", linked=False), **settings)
    records = read("0.cali")[0]
    inside = matching(records, where={"sample.part": "mpi"})
    seconds = sampled(inside, FUNCTION)
    assert all(seconds[f"MPI_{call}"] > 0.05 for call in ("Allreduce", "Barrier", "Bcast")), seconds
    assert not [name for name in seconds if not re.fullmatch(r"MPI_[A-Z][a-z_]+|\(.*\)", name)]
    for path in (row[PATH] for row in inside if row[FUNCTION].startswith("MPI_")):
        assert path[-2] in ("main", "exchange", "MAIN__", "broadcast_", "(callers not seen)"), path
    assert all(row[PATH][-1] == row[FUNCTION] for row in inside if isinstance(row[PATH], list))
    assert parts(records)["mpi"] == approx(sum(seconds.values()), abs=0.1)
