"""The samples of libpfm. libpfm is real, and encodes Skylake's events for stand_ins/pebs.c. Page faults are real."""

import json
import platform
from collections import Counter

import pytest
from harness import CURRENT, matching, need, read
from meters import warnings

LOADS = "MEM_TRANS_RETIRED:LOAD_LATENCY"
TRACE = {"SERVICES_ENABLE": "libpfm,trace,recorder", "RECORDER_FILENAME": "run.cali", **CURRENT}
FAULTS = {"LIBPFM_EVENTS": "page-faults", "LIBPFM_SAMPLE_PERIOD": "1", "LIBPFM_SAMPLE_ATTRIBUTES": "ip"}

# The fields of union perf_mem_data_src.
LOAD, HIT, MISS, REMOTE, FORWARD, PEER, DATA_BLOCKED = 1 << 1, 1 << 6, 1 << 7, 1 << 37, 1 << 38, 1 << 39, 1 << 41
L2, L3, LOCAL_RAM, REMOTE_RAM_1, REMOTE_CACHE_2, UNCACHED = (1 << bit for bit in (10, 11, 12, 13, 16, 18))
NUMBER = {
    name: number << 33 for name, number in dict(L2=2, L3=3, L4=4, CXL=9, CACHE=11, RAM=13, PMEM=14, NA=15).items()
}


def hops(count):
    return count + 1 << 43


@pytest.fixture(autouse=True)
def libraries():
    need("papi_avail")


@pytest.fixture
def intel(cali):
    if platform.machine() != "x86_64":
        pytest.skip("libpfm has Intel's events only on x86-64")

    def run(*samples, event=LOADS, env=(), **settings):
        settings = {"EVENTS": event, "SAMPLE_ATTRIBUTES": "data_src", "RECORD_COUNTERS": "false", **settings}
        settings = {f"LIBPFM_{name}": value for name, value in settings.items()}
        env = {"LIBPFM_FORCE_PMU": "skl", **dict(env)}
        return cali.run("../stand_ins/pebs.c", *samples, flags=["-rdynamic"], env=env, **TRACE, **settings)

    return run


def samples():
    return matching(read("run.cali")[0], "libpfm.event_sample_name")


def test_a_precise_sample_is_in_the_region_in_which_it_was_taken(intel):
    intel("a=1", "b=2", PRECISE_IP="2")
    assert [(sample["path"], sample["libpfm.data_src"]) for sample in samples()] == [(["a"], "1"), (["b"], "2")]


def test_loads_get_the_event_that_sapphire_rapids_needs_before_them(intel):
    assert warnings(intel("a=1", PRECISE_IP="2", env={"NEEDS_AUX": "1"})) == []
    assert [(sample["path"], sample["libpfm.event_sample_name"]) for sample in samples()] == [(["a"], LOADS)]


@pytest.mark.parametrize(
    ("modifiers", "settings", "fields"),
    [
        ("", {"CONFIG1": "100"}, "config1=100"),
        ("", {"CONFIG1": " 0X40 "}, "config1=64"),
        ("", {}, "config1=3 period=20000000 freq=0 precise=0"),
        (":ldlat=50", {"CONFIG1": "0"}, "config1=50"),
        (":period=1000", {}, "period=1000 freq=0"),
        (":freq=99", {}, "period=99 freq=1"),
        (":freq=99", {"SAMPLE_PERIOD": "5"}, "period=5 freq=0"),
        (":precise=3", {}, "precise=3"),
        (":precise=3", {"PRECISE_IP": "1"}, "precise=1"),
    ],
)
def test_a_setting_that_is_given_replaces_what_libpfm_has(intel, modifiers, settings, fields):
    done = intel(event=LOADS + modifiers, **settings)
    assert set(fields.split()) <= set(done.stdout.split()) and warnings(done) == []


def test_what_becomes_of_a_modifier_is_told(intel):
    done = intel(event=f"{LOADS}:ldlat=50", CONFIG1="100")
    assert "config1=100" in done.stdout.split() and "CALI_LIBPFM_CONFIG1 replaces the 0x32" in done.stderr
    assert "is left out, because its cpu=" in intel(event=f"{LOADS}:cpu=1").stderr


def test_the_source_of_data_as_each_cpu_gives_it(intel):
    levels = {
        "haswell-ram": (HIT | LOCAL_RAM | NUMBER["RAM"], "Local RAM"),
        "haswell-remote": (HIT | REMOTE_RAM_1 | REMOTE | NUMBER["L3"], "Remote RAM 1 Hop"),
        "intel-miss": (MISS | NUMBER["L3"], "L3"),
        "intel-uncached": (HIT | UNCACHED | NUMBER["NA"], "Uncached Memory"),
        "skylake-l4": (HIT | NUMBER["L4"], "L4"),
        "skylake-ram": (HIT | NUMBER["RAM"] | REMOTE | DATA_BLOCKED, "Remote RAM"),
        "skylake-cache": (HIT | NUMBER["CACHE"] | REMOTE | FORWARD, "Remote Cache"),
        "skylake-pmem": (HIT | NUMBER["PMEM"] | REMOTE, "Remote PMEM"),
        "zen-cache": (HIT | REMOTE_CACHE_2 | NUMBER["CACHE"] | REMOTE | hops(1), "Remote Cache 2 Hops"),
        "zen-cxl": (NUMBER["CXL"], "CXL"),
        "power-l2": (HIT | L2 | NUMBER["L2"] | REMOTE | hops(0), "Remote L2"),
        "peer": (HIT | L3 | NUMBER["L3"] | PEER, "L3"),
        "hops": (HIT | NUMBER["RAM"] | REMOTE | hops(2), "Remote RAM 2 Hops"),
        "unknown": (1 << 5 | NUMBER["NA"], "Not Available"),
    }
    intel(*(f"{name}={LOAD | bits}" for name, (bits, _) in levels.items()))
    found = {sample["path"][0]: sample for sample in samples()}
    assert {name: found[name]["libpfm.memory_level"] for name in found} == {n: w for n, (_, w) in levels.items()}
    assert [found[name]["libpfm.snoop"] for name in ("skylake-cache", "peer")] == ["Forward", "Peer"]
    assert (found["intel-miss"]["libpfm.hit_type"], found["skylake-ram"]["libpfm.blocked"]) == ("Miss", "Data")


def touches():
    """The samples of page_faults.c's own page faults, by region."""
    own = [sample for sample in samples() if sample["source.function#libpfm.ip"].startswith("touch")]
    return Counter("/".join(sample.get("path", [])) for sample in own)


def test_a_sample_has_the_regions_that_the_process_had_then(cali):
    settings = {**TRACE, **FAULTS, "SERVICES_ENABLE": "libpfm,pthread,symbollookup,trace,recorder"}
    script = "@1 " + "+a @5 -a +b @3 +c @2 -c -b " * 20
    cali.run("page_faults.c", *script.split(), CALIPER_ATTRIBUTE_DEFAULT_SCOPE="process", **settings)
    assert touches() == {"": 1, "a": 100, "b": 60, "b/c": 40}


def test_samples_and_counts_are_those_of_the_time_in_which_the_channel_is_started(cali):
    config = {f"CALI_{name}": value for name, value in {**FAULTS, "RECORDER_FILENAME": "run.cali"}.items()}
    spec = {"name": "faults", "services": ["libpfm", "symbollookup", "trace", "recorder"], "config": config}
    with open("spec.json", "w") as file:
        json.dump(spec, file)
    script = "start +a 30 stop 60000 start 12 -a +b 7 stop 50 -b"
    done = cali.run("page_faults.c", *script.split(), env={"MANAGER": "load(spec.json),faults"}, **CURRENT)
    assert touches() == {"a": 42, "b": 7} and warnings(done) == []
    assert sum(int(sample.get("libpfm.counter.page-faults", 0)) for sample in samples()) < 4000
