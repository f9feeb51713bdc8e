"""The real libpcp, and a real pmcd of the test's own, whose one agent is stand_ins/pcp_agent.c."""

import getpass
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import HERE, matching, read, row, shell, totals
from meters import clear, column, measure, profile, warnings
from pytest import approx

PROGRAMS = Path(sys.prefix) / "pcp/usr/lib/pcp/bin"
EVENTS, NARROW, LEVEL, _, READS, MORE_READS, WRITES = range(7)
OWN_NAMES = "test {\nevents 250:0:0\nnarrow 250:0:1\nlevel 250:0:2\ntext 250:0:3\n}\n"
COUNTERS = {
    "icx_unc_imc0__UNC_M_CAS_COUNT_RD": READS,
    "icx_unc_imc7__UNC_M_CAS_COUNT_RD": MORE_READS,
    "icx_unc_imc0__UNC_M_CAS_COUNT_WR": WRITES,
    "icx_unc_imc0__UNC_M_CAS_COUNT_RD_REG": EVENTS,
}


@contextmanager
def daemon(folder, counters):
    if not (PROGRAMS / "pmcd").exists():
        pytest.skip("pmcd has not been fetched")
    agent = HERE / "stand_ins/pcp_agent.c"
    shell("cc", "-shared", "-fPIC", "-Wall", "-Werror", agent, "-lpcp_pmda", "-lpcp", "-o", folder / "agent.so")
    names = "root {\ntest\n}\n"
    if counters:
        names = "root {\ntest\nperfevent\n}\nperfevent {\nhwcounters\n}\n"
        names += "perfevent.hwcounters {\n" + "\n".join(counters) + "\n}\n"
        names += "".join(f"perfevent.hwcounters.{name} {{\nvalue 250:0:{item}\n}}\n" for name, item in counters.items())
    (folder / "names").write_text(names + OWN_NAMES)
    (folder / "agents").write_text(f"agent 250 dso agent_init {folder}/agent.so\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {"CELLS": clear(folder / "cells"), "PMCD_SOCKET": str(folder / "socket")}
    own = {f"PCP_{kind}_DIR": str(folder) for kind in ("RUN", "TMP", "LOG", "VAR")}
    flags = f"-f -A -n names -c agents -l log -x log -i 127.0.0.1 -p {port} -U {getpass.getuser()}".split()
    command = [PROGRAMS / "pmcd", *flags, "-s", env["PMCD_SOCKET"]]
    with subprocess.Popen(command, cwd=folder, env={**env, **own, "PCP_BINADM_DIR": str(PROGRAMS)}) as process:
        try:
            while not (folder / "socket").exists():
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.01)
            yield SimpleNamespace(env=env, process=process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def pmcd(tmp_path_factory):
    with daemon(tmp_path_factory.mktemp("pmcd"), COUNTERS) as running:
        yield running


def run(cali, pmcd, script, env=(), **settings):
    clear(pmcd.env["CELLS"])
    return cali.run("metered.c", *script.split(), env={**pmcd.env, **dict(env)}, **settings)


def counting(metrics="test.events"):
    return profile("pcp", PCP_METRICS=metrics)


def test_counters_grow_and_wrap_and_levels_stand(cali, pmcd):
    script = f"+outer {EVENTS}:3 +inner {EVENTS}:4 {NARROW}:9 {LEVEL}:7 rest -inner {EVENTS}:2 {LEVEL}:-5 -outer"
    done = run(cali, pmcd, script, **counting(" test.events, test.narrow,test.level,test.events,"))
    assert column("sum#pcp.test.events") == {"outer": 5, "inner": 4} and done.stderr == ""
    # Each has two instances, and the second's level is twice the first's.
    assert column("sum#pcp.test.narrow") == {"outer": 0, "inner": 18}
    assert column("max#pcp.test.level") == {"outer": 6, "inner": 21}
    assert 0.03 <= column("sum#pcp.time.duration")["inner"] < 5
    assert column("max#pcp.timestamp")["inner"] == approx(time.time(), abs=30)
    assert measure("sum#pcp.test.narrow") == ("sum", "sec", 1e-3)
    assert measure("max#pcp.test.level") == ("max", "Byte", 1024)
    assert measure("sum#pcp.test.level")[0] == "sum-of-levels"


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        ("+main 0:1 thread +worker 0:10 -worker done 0:100 -main", {"main": 100, "worker": 10}),
        ("+main 0:1 close +inner 0:10 -inner -main", {"main": 1, "inner": 10}),
        ("+main 0:1 unshare +inner 0:10 -inner -main", {"main": 1, "inner": 10}),
        ("+main 0:1 fork +child 0:10 -child done -main", {"main": 11}),
        ("+main 0:1 +inner 0:10 exit", {"main": 1, "inner": 10}),
        ("+main 0:1 thread exit done", {"main": 1}),
    ],
)
def test_no_count_is_doubled_or_lost(cali, pmcd, script, counts):
    run(cali, pmcd, script, **counting())
    assert column("sum#pcp.test.events") == counts
    assert not any(column("sum#pcp.test.events", other) for other in Path().glob("run?*.cali"))


def test_threads_that_mark_at_once_share_the_counts(cali, pmcd):
    run(cali, pmcd, "+main 0:1 team -main", **counting())
    assert sum(totals(read("run.cali")[0], None, "sum#pcp.test.events").values()) == 201


def test_samples_leave_the_counts_to_the_next_mark(cali, pmcd):
    settings = {**counting(), "SERVICES_ENABLE": "event,sampler,pcp,trace,recorder"}
    run(cali, pmcd, "+main rest rest 0:7 -main", SAMPLER_CLOCK="wall", **settings)
    records = read("run.cali")[0]
    assert matching(records, "cali.sampler.pc") and not matching(records, "cali.sampler.pc", "pcp.test.events")
    assert totals(records, "region", "pcp.test.events")["main"] == 7


def test_a_stopped_channel_counts_nothing(cali, pmcd):
    manager = {"MANAGER": "runtime-report,mem.bandwidth,output=stdout"}
    script = f"start +main {READS}:1000 +first -first stop {READS}:7000 start +second -second {WRITES}:1000 -main"
    *_, reads, writes = row(run(cali, pmcd, script, env=manager).stdout, "main")
    assert reads == writes > 0


@pytest.mark.alone
def test_the_bandwidth_of_every_channel_and_socket_counts_once(cali, pmcd):
    script = f"+copy {READS}:3000000 {MORE_READS}:1000000 {WRITES}:2000000 {EVENTS}:555555 rest rest -copy"
    run(cali, pmcd, script, **profile("pcp.memory,pcp", PCP_METRICS="test.events"))
    assert (column("mem.bytes.read"), column("mem.bytes.written")) == ({"copy": 256e6}, {"copy": 128e6})
    done = run(cali, pmcd, script, CONFIG="runtime-report,mem.bandwidth,output=stdout")
    seconds, *_, reads, writes = row(done.stdout, "copy")
    assert "MB/s (r)" in done.stdout and "MB/s (w)" in done.stdout and done.stderr == ""
    assert reads == approx(256 / seconds, rel=0.5) and reads == approx(2 * writes)


def test_one_rank_reads_for_its_host(mpi, pmcd):
    command = ["env", *(f"{name}={value}" for name, value in pmcd.env.items()), mpi.build("variables.c")]
    config = "runtime-profile,mem.read.bandwidth,output=stdout,output.format=json"
    done = mpi.launch(2, *command, CONFIG=config)
    ranks = {r["mpi.rank"] for r in json.loads(done.stdout) if "MB/s (r)" in r}
    assert ranks == {0} and done.stderr == ""
    report = mpi.launch(2, *command, CONFIG="runtime-report,mem.read.bandwidth,output=stdout").stdout
    assert all(f"{word} MemBW (r) (MB/s)" in report for word in ("Avg", "Max", "Total"))


def test_one_rank_warns_for_its_host(mpi):
    command = ["env", "PMCD_SOCKET=no-socket", mpi.build("variables.c")]
    done = mpi.launch(2, *command, CONFIG="runtime-report,mem.bandwidth,umpire.totals,output=stdout")
    pcp, umpire = warnings(done)
    assert "cannot be reached" in pcp and "no Umpire was found" in umpire


def test_a_metric_that_cannot_be_read_costs_only_itself(cali, pmcd):
    done = run(cali, pmcd, "+main 0:3 -main", **counting("test.evnets,test.text,test.events"))
    typo, text = warnings(done)
    assert "test.evnets: Unknown metric name" in typo and "test.text: Its values are not numbers" in text
    assert column("sum#pcp.test.events") == {"main": 3}


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"PMCD_SOCKET": "no-socket"}, "pmcd, the daemon of Performance Co-Pilot, cannot be reached"),
        ({"PCP_CONF": "no-file"}, "libpcp has given up (FATAL PCP ERROR"),
        ({}, "UNC_M_CAS_COUNT:RD"),
    ],
)
def test_what_is_missing_is_named_once(cali, tmp_path_factory, env, cause):
    with daemon(tmp_path_factory.mktemp("pmcd"), {}) as pmcd:
        done = run(cali, pmcd, "+main -main", env, CONFIG="runtime-report,mem.bandwidth,output=stdout")
    (warning,) = done.stderr.splitlines()
    assert cause in warning and row(done.stdout, "main")
    assert '"MB/s (r)" and "MB/s (w)" are empty' in done.stdout and cause in " ".join(done.stdout.split())


def test_a_program_without_marks(cali, pmcd):
    clear(pmcd.env["CELLS"])
    program = cali.build("metered.c")
    config = "runtime-report,mem.write.bandwidth,output=stdout"
    done = cali.launch("--config", config, "--", program, f"{WRITES}:1000000", "rest", env=pmcd.env)
    assert 0 < row(done.stdout, "(no")[-1] < 64 / 0.03


def test_a_daemon_that_goes_costs_only_the_rest(cali, tmp_path_factory):
    with daemon(tmp_path_factory.mktemp("pmcd"), {}) as pmcd:
        done = run(cali, pmcd, f"+first 0:3 -first kill={pmcd.process.pid} rest +second -second", **counting())
    (warning,) = done.stderr.splitlines()
    assert "pmcd has stopped answering" in warning and column("sum#pcp.test.events") == {"first": 3}
    assert set(column("count")) == {"first", "second"}
