"""What the values of PAPI's components mean. sde is real, and the others are stand_ins/papi.c.

REAL_PAPI may name the folder of a libpapi.so with the components io and net, which the test of traffic then uses."""

import os
from pathlib import Path

import pytest
from harness import HERE, matching, need, read, shell
from meters import clear, column, measure, profile, warnings
from pytest import approx

ENERGY = "powercap:::ENERGY_UJ:ZONE0"
TOTALS = [
    "io:::wchar",
    "rapl:::PACKAGE_ENERGY:PACKAGE0",
    ENERGY,
    "infiniband:::mlx5_0_1:port_xmit_data",
    "nvml:::A100:device_0:total_energy_consumption",
    "rocm_smi:::energy_count:device=0",
    "cuda:::dram__bytes.sum:device=0",
    "rocp_sdk:::SQ_WAVES:device=0",
    "rocm:::SQ_BUSY_CYCLES:device=0",
    "other:::packets",
]
LEVELS = [
    "coretemp:::hwmon0:temp1_input",
    "nvml:::A100:device_0:power",
    "powercap:::POWER_LIMIT_A_UW:ZONE0",
    "rocp_sdk:::VALUBusy:device=0",
    "other:::height",
]


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    need("papi_avail")
    folder = tmp_path_factory.mktemp("papi")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    shell("cc", *flags, HERE / "stand_ins/papi.c", "-o", folder / "libpapi.so")
    return str(folder)


@pytest.fixture
def run(cali, stand_in):
    def run(script, counters, env=(), **settings):
        env = {"CELLS": clear("cells"), "LD_LIBRARY_PATH": stand_in, **dict(env)}
        settings = profile("papi", PAPI_COUNTERS=",".join(counters), **settings)
        return warnings(cali.run("metered.c", *script.split(), env=env, **settings))

    return run


def grow(amount):
    return " ".join(f"{cell}:{amount}" for cell in (0, 1, 3, 5))


def total(name, path="run.cali"):
    return sum(float(record[f"sum#papi.{name}"]) for record in matching(read(path)[0], f"sum#papi.{name}"))


def test_a_region_has_only_what_a_total_has_grown_by_in_it(run):
    script = f"{grow(50)} +early -early +busy {grow(100)} -busy +idle -idle +busy {grow(8)} -busy"
    real = "libmsr:::PKG_ENERGY:PACKAGE0"
    assert run(script, [*TOTALS, real]) == []
    for name in TOTALS:
        assert column(f"sum#papi.{name}") == {"early": 0, "busy": 108, "idle": 0}, name
        assert total(name) == 108 and measure(f"sum#papi.{name}")[0] == "sum", name
    assert column(f"sum#papi.{real}") == {"early": 0, "busy": 27, "idle": 0}


def test_a_level_is_shown_as_it_is_and_is_not_for_summing(run):
    real, named = "rapl:::THERMAL_SPEC:PACKAGE0", "other:::depth"
    assert run("2:70 +warm -warm +cold 2:-80 -cold", [*LEVELS, real, named], PAPI_LEVELS=f" {named.upper()}, ") == []
    for name in [*LEVELS, named]:
        assert column(f"max#papi.{name}") == {"warm": 70, "cold": -10}, name
        assert measure(f"sum#papi.{name}")[0] == "sum-of-levels", name
    assert column(f"max#papi.{real}") == {"warm": 17.5, "cold": -2.5}
    (warning,) = run("+a -a", LEVELS, PAPI_LEVELS=named)
    assert f"{named}, which is not in CALI_PAPI_COUNTERS" in warning


def test_nvml_is_never_reset_since_that_changes_power_limits(run):
    run("+a -a", ["nvml:::A100:device_0:power"])
    assert column("count") == {"a": 1} and Path("cells").read_bytes() == bytes(4096)


def test_energy_is_followed_where_it_wraps(run):
    assert run("1:900 +a -a " + "+hot 1:300 -hot " * 9, [ENERGY]) == []
    assert column(f"sum#papi.{ENERGY}") == {"a": 0, "hot": 2700}


def test_energy_whose_range_is_not_known(run):
    name = "powercap:::ENERGY_UJ:ZONE1"
    assert run("1:500 +a -a +hot 1:30 -hot +idle -idle", [name]) == []
    assert column(f"sum#papi.{name}") == {"a": 0, "hot": 30, "idle": 0}


def test_a_counter_that_is_cleared_from_outside_is_named(run):
    name = "infiniband:::mlx5_0_1:port_xmit_data"
    (warning,) = run("3:500 +a 3:5 -a +cleared 3:-505 -cleared +b 3:7 -b", [name])
    assert name in warning and column(f"sum#papi.{name}") == {"a": 5, "cleared": 0, "b": 7}


def test_an_estimate_that_falls_is_not_a_huge_count(run):
    assert run("+a 4:100 -a +b 4:-3 -b +c 4:10 -c", ["PAPI_TOT_INS"], PAPI_ENABLE_MULTIPLEXING="true") == []
    assert column("sum#papi.PAPI_TOT_INS") == {"a": 100, "b": 0, "c": 7}


def test_threads_share_the_counts_of_the_process_and_the_host(run):
    run(f"+main thread +own {grow(30)} -own done team -main", TOTALS)
    assert {name: total(name) for name in TOTALS} == {**dict.fromkeys(TOTALS, 30), "io:::wchar": 230}
    assert all(column(f"sum#papi.{name}")["own"] == 30 for name in TOTALS)


def test_a_second_channel_counts_only_while_it_is_started(run):
    manager = {"MANAGER": f'event-trace(papi.counters="io:::wchar,io:::syscw,{ENERGY}",output=second.cali)'}
    script = f"+a {grow(1)} -a start +b {grow(20)} -b stop +c {grow(300)} -c start +d {grow(4)} -d"
    assert run(script, ["io:::wchar", ENERGY], env=manager) == []
    for name in ("io:::wchar", ENERGY):
        assert column(f"sum#papi.{name}") == {"a": 1, "b": 20, "c": 300, "d": 4}
    for name in ("io:::wchar", "io:::syscw", ENERGY):
        counts = [int(record[f"papi.{name}"]) for record in matching(read("second.cali")[0], f"papi.{name}")]
        assert [count for count in counts if count] == [20, 4]


@pytest.mark.parametrize("name", ["PAPI_TOT_INS", "rapl:::PACKAGE_ENERGY:PACKAGE0"])
def test_the_low_descriptors_are_left_to_the_program(run, name):
    # The program compares the lowest free number at its start and at its end.
    manager = {"MANAGER": f'event-trace(papi.counters="{name}",output=second.cali)'}
    assert run("start +a 1:5 4:5 -a", ["io:::wchar"], env=manager) == []
    assert column(f"papi.{name}", "second.cali") == {"a": 5}


def test_a_child_counts_for_itself_and_not_for_the_host(run):
    run(f"+a {grow(9)} -a fork +child {grow(2)} -child done", ["io:::wchar", ENERGY])
    (child,) = [path for path in Path().glob("*.cali") if "child" in column("count", path)]
    assert (total("io:::wchar", child), total(ENERGY, child)) == (2, 0)


@pytest.mark.parametrize(
    ("name", "advice"), [("topdown:::TOPDOWN_RETIRING_PERC", "perf_topdown"), ("appio:::WRITE_BYTES", "wrappers")]
)
def test_an_event_that_would_be_wrong_is_left_out(run, name, advice):
    (warning,) = run("+a -a", [name, "io:::wchar"])
    assert f"{name} is left out" in warning and advice in warning and column(f"sum#papi.{name}") == {}


def test_traffic_is_in_the_region_that_made_it(cali, stand_in):
    env = {"CELLS": clear("cells"), "LD_LIBRARY_PATH": os.environ.get("REAL_PAPI", stand_in)}
    cali.run("traffic.c", env=env, **profile("papi", PAPI_COUNTERS="net:::lo:tx:byte,io:::wchar"))
    sent = column("sum#papi.net:::lo:tx:byte")
    # Other programs may use the interface too.
    assert sent["send"] >= 1e7 > sent["idle"]
    if "REAL_PAPI" in os.environ:
        assert column("sum#papi.io:::wchar") == {"write": 1e7, "send": 0, "idle": 0}


def test_each_kind_of_event_of_sde(cali):
    need("papi_avail")
    names = ",".join(f"sde:::own::{name}" for name in ("steps", "depth", "balance", "seconds"))
    (*_, warning) = warnings(cali.run("own_levels.c", flags=["-lsde"], **profile("papi", PAPI_COUNTERS=names)))
    (child,) = [path for path in Path().glob("*.cali") if "child" in column("count", path)]
    (parent,) = set(Path().glob("*.cali")) - {child}
    assert (total("sde:::own::steps", parent), total("sde:::own::steps", child)) == (20010, 3)
    assert column("sum#papi.sde:::own::balance", parent)["alone"] == -15
    assert column("max#papi.sde:::own::depth", parent) == {"alone": 9, "shallow": -4, "step": -4}
    assert measure("sum#papi.sde:::own::depth", str(parent))[0] == "sum-of-levels"
    assert column("sum#papi.sde:::own::seconds.double", parent)["alone"] == approx(1.25) and ".double" in warning
