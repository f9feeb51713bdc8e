"""Counters. Software events have values that are known, and hardware events are used where the machine has them."""

import pytest
from harness import CURRENT, matching, need, row, totals
from pytest import approx

COUNTING = {"SERVICES_ENABLE": "event,libpfm,trace,recorder", "LIBPFM_ENABLE_SAMPLING": "false", **CURRENT}


@pytest.fixture(autouse=True)
def libraries():
    need("papi_avail")


@pytest.mark.alone
def test_papi_counts_each_regions_cpu_time(cali):
    counters = "perf::TASK-CLOCK, perf::PAGE-FAULTS"
    records = cali.records(
        "shares.cpp", "regions", SERVICES_ENABLE="aggregate,event,papi,recorder", PAPI_COUNTERS=counters
    )
    time = totals(records, "statement", "sum#papi.perf::TASK-CLOCK")
    assert [time[name] / 1e9 for name in ("heavy", "light", "nap")] == approx([0.3, 0.1, 0], abs=0.03)
    assert matching(records, "max#papi.perf::PAGE-FAULTS")


def test_papi_gives_exact_counts_for_each_thread_and_channel(cali):
    counter = "sde:::own::events"
    config = f'event-trace(papi.counters="{counter},perf::TASK-CLOCK",output=stdout)'
    settings = {"SERVICES_ENABLE": "event,papi,aggregate,report", "PAPI_COUNTERS": counter, "REPORT_FILENAME": "stderr"}
    query = f"select statement,sum(sum#papi.{counter}) group by statement"
    done = cali.run("own_counter.c", flags=["-lsde"], CONFIG=config, REPORT_CONFIG=query, **settings)
    assert (row(done.stderr, "few"), row(done.stderr, "many")) == ([7], [500])
    table = cali.query("-q", query.replace("sum#", ""), "-t", stdin=done.stdout)
    assert (row(table, "few"), row(table, "many")) == ([7], [500]) and "TASK-CLOCK" in done.stdout


def test_libpfm_counts_page_faults(cali):
    records = cali.records("blocks.cpp", LIBPFM_EVENTS="task-clock,page-faults", **COUNTING)
    assert 2 <= totals(records, "region", "libpfm.counter.page-faults")["outer/inner"] <= 5e6 / 4096 + 50


def test_a_counters_growth_is_not_given_to_an_earlier_sample(cali):
    settings = {**COUNTING, "SERVICES_ENABLE": "event,sampler,libpfm,trace,recorder", "LIBPFM_EVENTS": "task-clock"}
    records = cali.records("shares.cpp", "regions", **settings)
    counted = matching(records, "libpfm.counter.task-clock")
    assert matching(records, "cali.sampler.pc") and counted and not matching(counted, "cali.sampler.pc")


@pytest.mark.alone
def test_libpfm_samples_with_call_paths(cali):
    settings = {
        "LIBPFM_EVENTS": "task-clock",
        "LIBPFM_SAMPLE_PERIOD": "5000000",
        "LIBPFM_SAMPLE_ATTRIBUTES": "ip,time,tid",
    }
    services = "libpfm,callpath,symbollookup,trace,recorder"
    records = cali.records("shares.cpp", "regions", SERVICES_ENABLE=services, **settings)
    heavy = matching(records, "libpfm.time", "libpfm.tid", where={"source.function#libpfm.ip": "physics::heavy(int)"})
    assert len(heavy) == approx(60, rel=0.2)
    assert {(r["statement"], r["libpfm.event_sample_name"]) for r in heavy} == {("heavy", "task-clock")}
    assert all(r["source.function#callpath.address"].endswith("main/physics::heavy(int)") for r in heavy)


def test_a_path_beyond_the_copy_of_the_stack_says_that_it_is_cut(cali):
    settings = {"LIBPFM_EVENTS": "task-clock", "LIBPFM_SAMPLE_PERIOD": "2000000", "LIBPFM_SAMPLE_ATTRIBUTES": "ip"}
    records = cali.records(
        "frames.c", "runs", SERVICES_ENABLE="libpfm,callpath,symbollookup,trace,recorder", **settings
    )
    paths = {
        r["source.function#callpath.address"] for r in matching(records, where={"source.function#libpfm.ip": "leaf"})
    }
    assert paths == {"(callers not seen)/with_large_frame/with_vectors/runs/leaf"}


@pytest.mark.parametrize(
    ("service", "setting", "name", "attribute"),
    [
        ("libpfm", "LIBPFM_EVENTS", "cycles", "libpfm.counter.cycles"),
        ("libpfm", "LIBPFM_EVENTS", "instructions", "libpfm.counter.instructions"),
        ("papi", "PAPI_COUNTERS", "PAPI_TOT_CYC", "papi.PAPI_TOT_CYC"),
    ],
)
def test_a_hardware_counter_is_counted_or_named(cali, service, setting, name, attribute):
    settings = {**COUNTING, "SERVICES_ENABLE": f"event,{service},trace,recorder", "RECORDER_FILENAME": "stdout"}
    done = cali.run("matmul.c", **settings, **{setting: f"{name},perf::TASK-CLOCK"})
    assert "TASK-CLOCK" in done.stdout
    if f"{name} is left out, because" in done.stderr or f"lacks {name}, because" in done.stderr:
        assert attribute not in done.stdout
    else:
        assert float(cali.query("-q", f"select sum({attribute}) format table", stdin=done.stdout).split()[-1]) > 1e8


def test_measurement_template(cali):
    settings = {"SERVICES_ENABLE": "event,measurement_template,trace,recorder", "MEASUREMENT_TEMPLATE_NAMES": "demo"}
    records = cali.records("parcels.cpp", **settings)
    assert sum(int(r["measurement.demo"]) for r in records) == int(records[-1]["measurement.val.demo"])


def test_topdown_has_shares_or_says_which_cpus_it_knows(cali):
    done = cali.run("matmul.c", SERVICES_ENABLE="event,perf_topdown,trace,recorder", RECORDER_FILENAME="stdout")
    assert ("topdown.retiring" in done.stdout) != ("perf_topdown knows Intel's from Ice Lake on" in done.stderr)
