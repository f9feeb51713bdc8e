"""The services mpit, kokkoslookup, vtune, umpire and variorum.

MPI, Kokkos and Intel's reference collector are real. Umpire and Variorum are the stand-ins, unless REAL_UMPIRE has the
flags that compile and link a program with a real, static Umpire that was built with -ffunction-sections."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import CURRENT, FILES, HERE, ROOT, environment, matching, read, row, shell
from meters import clear, column, measure, profile, warnings
from mpis import Mpi
from pytest import approx

STAND_INS = HERE / "stand_ins"


def per_rank(mpi, *command, **settings):
    done = mpi.launch(2, *command, **profile("mpit", RECORDER_FILENAME="%mpi.rank%.cali", **settings))
    return warnings(done)


def test_mpit_reads_the_variables_of_open_mpi(cali):
    mpi = Mpi("openmpi", cali)
    monitored = ["env", "OMPI_MCA_pml=ob1,monitoring", "OMPI_MCA_pml_monitoring_enable=1", mpi.build("variables.c")]
    assert per_rank(mpi, *monitored) == []
    assert column("sum#mpit.coll_monitoring_o2a_count", "0.cali") == {"whole": 2, "spread": 3, "early": 0}
    assert column("sum#mpit.coll_monitoring_o2a_size", "0.cali")["spread"] == 240
    assert column("max#mpit.pml_ob1_unexpected_msgq_length", "1.cali")["early"] == 5
    assert measure("sum#mpit.pml_ob1_unexpected_msgq_length", "1.cali")[0] == "sum-of-levels"


def test_mpit_leaves_out_what_open_mpi_cannot_give(cali):
    mpi, names = Mpi("openmpi", cali), "pml_ob1_posted_recvq_lenght, mtl_psm2_tx_num, PML_OB1_UNEXPECTED_MSGQ_LENGTH"
    typo, dangling = per_rank(mpi, mpi.build("variables.c"), MPIT_PVARS=names)
    assert 'did you mean "pml_ob1_posted_recvq_length"' in typo and "mtl_psm2_tx_num" in dangling
    assert {name for name in read("1.cali")[0][-1] if name.startswith("max#mpit")} == {
        "max#mpit.pml_ob1_unexpected_msgq_length"
    }


def test_mpit_knows_each_class_of_variable(mpi):
    assert per_rank(mpi, mpi.build("variables.c", "-DSTAND_IN", "-rdynamic"), AGGREGATE_KEY="mpit.phase") == []
    assert column("sum#mpit.sent", "1.cali", **{"mpit.phase": "-2"}) == {"whole": 22, "spread": 33, "early": 0}
    assert column("sum#mpit.sent.timer", "1.cali")["spread"] == 1.5
    assert measure("sum#mpit.sent.timer", "1.cali") == ("sum", "sec", 1)
    assert column("max#mpit.most", "1.cali") == {"whole": 5, "spread": 4, "early": 4}


def test_mpit_says_why_it_has_nothing(cali):
    mpi = Mpi("mpich", cali)
    program = mpi.build("variables.c")
    assert all("this MPI has no performance variables" in line for line in per_rank(mpi, program) or [""])
    shell("mpicc.mpich", "-shared", "-fPIC", FILES / "mpi_shim_1.c", "-o", "shim.so")
    assert "build it again" in per_rank(mpi, program, MPI_SHIM="shim.so")[0]
    (warning,) = warnings(cali.run("metered.c", "+main", "-main", **profile("mpit")))
    assert "not been seen to start MPI" in warning


def test_kokkoslookup_names_views_and_copies(cali):
    if not Path("/usr/include/trilinos/Kokkos_Core.hpp").exists():
        pytest.skip("Kokkos is not installed")
    flags = ["-O0", "-isystem/usr/include/trilinos", "-ltrilinos_kokkoscore"]
    settings = {"SERVICES_ENABLE": "kokkoslookup,alloc,trace,recorder", "ALLOC_RESOLVE_ADDRESSES": "true", **CURRENT}
    records = cali.records("kokkos/views.cpp", flags=flags, **settings)
    for event, size in (("mem.alloc", 8000), ("mem.free", -8000)):
        blocks = {r[event]: (r["kokkos.space"], int(r["alloc.total_size"])) for r in matching(records, event)}
        assert (blocks["old field"], blocks["new field"]) == (("Host", size), ("Host", size))
    (copy,) = matching(records, "kokkos.size", where={"region": "setup/copy"})
    assert (copy["alloc.label#kokkos.src.addr"], copy["alloc.label#kokkos.dst.addr"]) == ("old field", "new field")
    assert copy["kokkos.size"] == "8000"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    """Intel's reference collector, whose source comes with the crate ittapi-sys."""
    release = re.search(r'"ittapi-sys"\nversion = "(.*)"', (ROOT / "Cargo.lock").read_text())[1]
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    source = next(cargo.glob(f"registry/src/*/ittapi-sys-{release}/c-library"), None) or pytest.skip("no ittapi-sys")
    library, folders = tmp_path_factory.mktemp("itt") / "collector.so", ["include", "src/ittnotify"]
    code = source / "src/ittnotify_refcol/itt_refcol_impl.c"
    shell("cc", "-shared", "-fPIC", "-w", *(f"-I{source / folder}" for folder in folders), code, "-o", library)
    return str(library)


@pytest.mark.parametrize(
    ("script", "settings", "tasks"),
    [
        ("+a +b -b +b -b -a key=x", {}, "region:a region:b /region region:b /region /region"),
        ("+a +b +c -c -b -a", {"EXCLUDE_REGIONS": "b"}, "region:a region:c /region /region"),
        ("+a +bb -bb -a", {"INCLUDE_REGIONS": "startswith(b)"}, "region:bb /region"),
        ("+a key=x key=y -a", {"TRIGGER_ATTRIBUTES": "key"}, "key:x /key key:y"),
        ("+late late", {}, "region:late"),
    ],
)
def test_vtune_gets_a_task_for_each_region(cali, collector, script, settings, tasks):
    env = {"INTEL_LIBITTNOTIFY64": collector, "INTEL_LIBITTNOTIFY_LOG_DIR": "."}
    settings = {f"VTUNE_BINDING_{name}": value for name, value in settings.items()}
    # The collector keeps its log open, which the program would take for a descriptor of ours.
    done = cali.run("metered.c", *script.split(), "exit", env=env, SERVICES_ENABLE="vtune", **CURRENT, **settings)
    calls = re.findall(r"__itt_task_.*domain=(\S+)(?: handle=(\S+))?", next(Path().glob("*.log")).read_text())
    assert " ".join(f"{domain}:{name}" if name else f"/{domain}" for domain, name in calls) == tasks
    assert done.stdout + done.stderr == ""


def test_vtune_has_the_regions_of_what_a_thread_runs(cali, collector):
    env = {"INTEL_LIBITTNOTIFY64": collector, "INTEL_LIBITTNOTIFY_LOG_DIR": "."}
    cali.run("contexts.f90", env=env, SERVICES_ENABLE="vtune")
    names = re.findall(r"__itt_task_.*domain=\S+(?: handle=(\S+))?", next(Path().glob("*.log")).read_text())
    assert " ".join(name or "/" for name in names) == "submit / worker / job / worker after / /"


@pytest.mark.parametrize("env", [{}, {"INTEL_LIBITTNOTIFY64": "./no-collector.so"}])
def test_vtune_without_a_collector(cali, env):
    (warning,) = cali.run("metered.c", "+a", "-a", env=env, SERVICES_ENABLE="vtune").stderr.splitlines()
    assert "the vtune service is off" in warning and "INTEL_LIBITTNOTIFY64" in warning


@pytest.fixture(scope="module")
def pools(cali, tmp_path_factory):
    """Links programs/umpire/pools.cpp with a static Umpire, and with more flags."""
    folder, real = tmp_path_factory.mktemp("umpire"), os.environ.get("REAL_UMPIRE", "").split()
    flags = ["-std=c++17", "-c", "-fPIC", "-ffunction-sections", f"-I{cali.prefix}/include"]
    sources = real or [f"-I{STAND_INS}", "-Wall", "-Wextra", "-Werror", STAND_INS / "umpire/umpire.cpp"]
    shell("c++", *flags, HERE / "programs/umpire/pools.cpp", *sources, cwd=folder)
    umpire, lib = real or [folder / "umpire.o"], cali.prefix / "lib"

    def link(*flags, is_shared=False):
        if is_shared:
            whole = ["-Wl,--whole-archive", *umpire, "-Wl,--no-whole-archive"]
            shell("c++", "-shared", "-s", *whole, "-o", "libumpire.so")
        library = [Path("libumpire.so").resolve(), *real] if is_shared else umpire
        shell("c++", folder / "pools.o", *library, *flags, f"-L{lib}", f"-Wl,-rpath,{lib}", "-lcaliper", "-o", "pools")
        return "./pools"

    return link


@pytest.mark.parametrize("is_shared", [False, True])
def test_umpire_counts_each_byte_once(pools, is_shared):
    settings = profile("umpire,timer", UMPIRE_PER_ALLOCATOR_STATISTICS="true")
    assert shell(pools(is_shared=is_shared), env=environment(settings)).stderr == ""
    assert column("max#umpire.total.size") == {"whole": 4000016, "plain": 2000000, "pooled": 6000016}
    assert column("max#umpire.total.hwm") == {"whole": 6000016, "plain": 3000000, "pooled": 6000016}
    assert column("max#umpire.total.count")["pooled"] == 4 and measure("max#umpire.total.size") == ("max", "Byte", 1)
    records, facts = read("run.cali")
    (pool,) = matching(records, where={"umpire.alloc.name": "pool", "path": ["whole", "pooled"]})
    sizes = [pool[f"max#umpire.alloc.{name}"] for name in ("current.size", "actual.size", "highwatermark", "count")]
    assert sizes == ["480000", "4000000", "480000", "2"] and "sum#time.duration.ns" not in pool
    assert (facts["umpire.highwatermark.HOST"], facts["umpire.highwatermark.pool"]) == ("6000016", "480000")


def test_umpire_in_reports_and_traces(cali, pools):
    program, report = pools(), "runtime-profile,output=stdout,output.format=json,umpire.totals"

    def pooled(options):
        done = shell(program, env=environment({"CONFIG": report + options, **CURRENT}))
        return {r.get("Allocator"): r for r in json.loads(done.stdout) if r.get("path") == "whole/pooled"}

    rows = pooled(",umpire.allocators")
    assert [rows[None][f"Ump {name} (Total)"] for name in ("MB", "allocs", "HWM")] == approx([6.000016, 4, 6.000016])
    assert [rows["pool"][name] for name in ("Alloc MB", "Alloc HWM", "Num allocs")] == approx([0.48, 0.48, 2])
    rows = pooled(",umpire.allocators,umpire.filter=pool")
    assert set(rows) == {None, "pool"} and rows[None]["Ump MB (Total)"] == approx(0.48)

    shell(program, env=environment({"CONFIG": "spot,umpire.totals,umpire.allocators,output=run.cali"}))
    assert column("max#imax#umpt.size")["plain"] == 2
    assert column("avg#imax#ump.hwm", **{"umpire.alloc.name": "HOST"})["plain"] == 3

    settings = {"SERVICES_ENABLE": "event,timer,trace,recorder,umpire", "UMPIRE_PER_ALLOCATOR_STATISTICS": "true"}
    shell(program, env=environment({**settings, "RECORDER_FILENAME": "t.cali", **CURRENT}))
    (end,) = matching(read("t.cali")[0], where={"event.end#region": "pooled"})
    beside = matching(read("t.cali")[0], "umpire.alloc.name", where={"time.offset.ns": end["time.offset.ns"]})
    assert [r["umpire.alloc.name"] for r in beside] == ["HOST", "pool"]


def test_an_umpire_that_is_loaded_and_closed_later(cali, pools):
    program = cali.build("umpire/plugin_host.c")
    assert shell(program, pools("-shared"), env=environment(profile("umpire"))).stderr == ""
    sizes = column("max#umpire.total.size")
    assert "before" not in sizes and (sizes["pooled"], sizes["after"]) == (6000016, 4000016)


def test_an_umpire_that_comes_and_goes_between_two_marks(pools):
    shell(pools(), "briefly", env=environment(profile("umpire")))
    assert read("run.cali")[1]["umpire.highwatermark.HOST"] == "2000000"


@pytest.mark.parametrize("chosen", ["", "HOST,outer", "inner,outer"])
def test_umpire_counts_each_allocation_once(pools, chosen):
    shell(pools(), "wrapped", env=environment(profile("umpire", UMPIRE_ALLOCATOR_FILTER=chosen)))
    assert column("max#umpire.total.count")["wrapped"] == (10 if "inner" in chosen else 11)


@pytest.mark.skipif("REAL_UMPIRE" in os.environ, reason="few releases have destroyAllocator")
def test_umpire_follows_allocators_that_are_destroyed(pools):
    settings = profile("umpire", UMPIRE_PER_ALLOCATOR_STATISTICS="true")
    assert shell(pools(), "replaced", env=environment(settings)).stderr == ""
    assert column("max#umpire.alloc.current.size", **{"umpire.alloc.name": "late"}) == {"replaced": 200, "1": 200}
    assert [column("max#umpire.total.size")[region] - 2000000 for region in "012"] == [300, 200, 100]
    assert [read("run.cali")[1][f"umpire.highwatermark.{name}"] for name in ("early", "late")] == ["300", "200"]


def test_an_umpire_that_has_gone_before_the_first_mark_is_not_called(pools):
    done = shell(pools(), "briefly", env={**environment(profile("umpire")), "AT_EXIT": "1"})
    assert "taken during exit" in done.stderr and column("count") == {"last": 1}


def test_a_sample_has_no_values_of_a_later_time(pools):
    program, others = pools(), "sampler,umpire,memstat,memusage,measurement_template,trace,recorder"
    settings = {"RECORDER_FILENAME": "run.cali", "MEASUREMENT_TEMPLATE_NAMES": "demo", **CURRENT}
    assert shell(program, "sampled", env=environment({"SERVICES_ENABLE": f"event,{others}", **settings})).stderr == ""
    records, values = read("run.cali")[0], {"umpire.total.size", "memstat.vmrss", "malloc.bytes", "measurement.demo"}
    samples, (end,) = matching(records, "cali.sampler.pc"), matching(records, where={"event.end#region": "sampled"})
    assert samples and not any(values & set(sample) for sample in samples)
    assert values < set(end) and end["umpire.total.size"] == "3000000"

    alone = environment({"SERVICES_ENABLE": f"symbollookup,{others}", **settings})
    lines = warnings(shell(program, "sampled", env=alone))
    assert len(lines) == 4 and all("right for regions, but not for functions" in line for line in lines)
    assert matching(read("run.cali")[0], "cali.sampler.pc", "memstat.vmrss", "measurement.demo")


@pytest.mark.parametrize(
    ("flags", "options", "cause"),
    [
        (["-s"], "", "must not be stripped"),
        (["-Wl,--gc-sections"], "", "without --gc-sections"),
        ([], ",umpire.filter=POOL", "no allocator POOL. It has HOST, pool"),
    ],
)
def test_umpire_says_why_it_has_nothing(pools, flags, options, cause):
    done = shell(pools(*flags), env=environment({"CONFIG": f"runtime-report,output=stdout,umpire.totals{options}"}))
    (warning,) = done.stderr.splitlines()
    assert cause in warning and cause in " ".join(done.stdout.split()) and len(row(done.stdout, "plain")) == 4


def test_an_umpire_from_before_release_6_is_not_called(pools):
    shell("objcopy", "--strip-symbol=_ZNK6umpire8strategy18AllocationStrategy9isTrackedEv", pools())
    assert "must be release 6 or later" in shell("./pools", env=environment(profile("umpire"))).stderr


def power(cali, script, domains, *flags):
    source = STAND_INS / "variorum.c"
    shell("cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", *flags, source, "-o", "libvariorum.so")
    env = {"CELLS": clear("cells"), "LD_LIBRARY_PATH": "."}
    done = cali.run("metered.c", *script.split(), env=env, **profile("variorum", VARIORUM_DOMAINS=domains))
    return done.stderr.splitlines()


@pytest.mark.parametrize("flags", [[], ["-DFLAT"]])
def test_variorum_gives_watts(cali, flags):
    script = "0:100 +main rest +hot 0:50 rest -hot +brief -brief -main"
    domains = "power_node_watts, POWER_CPU_WATTS,power_cpu_watts_socket_1,power_gpu_watts"
    lines = power(cali, script, domains, *flags)
    assert column("min#variorum.val.power_node_watts") == {"main": 150, "hot": 200, "brief": 200}
    assert column("max#variorum.val.power_node_watts")["brief"] == 200
    assert column("max#variorum.power_cpu_watts")["hot"] == 165
    assert column("max#variorum.val.power_cpu_watts_socket_1")["hot"] == 40
    assert measure("avg#variorum.power_cpu_watts") == ("mean", "W", 1)
    if flags:
        assert len(lines) == 1 and "this host has no power_gpu_watts" in lines[0]
    else:
        assert column("max#variorum.val.power_gpu_watts")["hot"] == 126 and lines == []


@pytest.mark.parametrize("script", ["1:1 +main -main", "+main 1:1 rest -main"])
def test_variorum_cannot_end_the_program(cali, script):
    (warning,) = power(cali, script, "power_node_watts")
    assert "Variorum has given up (hwloc reports something amiss" in warning and column("count") == {"main": 1}


def test_variorum_without_its_library_or_a_domain(cali):
    for domains, cause in (("power_node_watts", "libvariorum.so was not found"), ("", "names no domain")):
        (warning,) = warnings(cali.run("metered.c", "+a", "-a", **profile("variorum", VARIORUM_DOMAINS=domains)))
        assert cause in warning
