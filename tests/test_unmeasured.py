"""A column that could not be measured is empty, and the report says why."""

import json
import re
from pathlib import Path

import pytest
from harness import environment, read, row, shell
from mpis import Mpi

LLVM = {"LD_PRELOAD": "libomp.so.5"}


def reasons(path="run.cali"):
    found = read(path)[1].get("cali.unmeasured", [])
    return [found] if isinstance(found, str) else found


def static_loop(cali, config, env, compiler="gcc"):
    program = cali.build("static_loop.c", "-fopenmp", compiler=compiler)
    return shell(program, env={**environment({"CONFIG": config}), **env})


@pytest.mark.alone
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_shares_are_given_only_where_the_work_is_seen(cali, compiler):
    done = static_loop(cali, "runtime-profile,openmp.efficiency,output.format=json,output=stdout", LLVM, compiler)
    rows = {record.get("path"): record for record in json.loads(done.stdout)}
    assert 10 < rows["main/shared"]["Barrier %"] < 60 and rows["main/fixed"]["Time (barrier)"] > 0.01
    for path in ("main", "main/fixed"):
        assert ("Barrier %" in rows[path], "Work %" in rows[path]) == (compiler == "clang",) * 2
    assert done.stderr.count("static loops") == (compiler == "gcc")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_time_of_work_that_is_not_seen_is_explained(cali, compiler):
    done = static_loop(cali, "runtime-profile,openmp.times,output.format=json,output=stdout", LLVM, compiler)
    rows = {record.get("path"): record for record in json.loads(done.stdout)}
    assert rows["main/shared"]["Time (work)"] > 0.01 and ("Time (work)" in rows["main/fixed"]) == (compiler == "clang")
    assert len(re.findall(r'"Time \(work\)" is empty in some rows.*static loops', done.stderr)) == (compiler == "gcc")


@pytest.mark.parametrize("env, numbers, cause", [(LLVM, 4, "GCC's static loops"), ({}, 2, "no interface for tools")])
def test_the_reason_follows_the_report_and_is_in_the_file(cali, env, numbers, cause):
    report = static_loop(cali, "openmp-report(output=stdout),spot(output=run.cali,openmp.efficiency)", env).stdout
    assert len(row(report, "fixed")) == numbers
    assert re.fullmatch(f'The columns .*"Barrier %".* are empty.*{cause}.*', report.splitlines()[-1])
    (reason,) = reasons()
    assert cause in reason and '"Barrier % (max)"' in reason and "Avg time/rank" not in reason


@pytest.mark.parametrize(
    "config, sentence",
    [
        ("runtime-report,mpi.message.count", '"Msgs sent", "Msgs recvd" and "Collectives" are empty, because .* MPI'),
        ("runtime-report,openmp.threads", '"#Threads" and "Thread" are empty, because no OpenMP runtime'),
        ("runtime-report,cuda.gputime", r'"GPU time \(I\)" and "GPU time \(E\)" are empty, because .*(libcupti|GPU)'),
        ("loop-report,region.count", r'"Calls \(total\)" are empty, because loop-report does not run the event'),
        ("loop-report,loop.stats", r'"Time/iter \(max\)" are empty, because loop-report does not run the aggregate'),
        (
            'runtime-report,local_query="let no=scale(count,0) select ratio(count,no) as Rate"',
            'column "Rate" is empty in some rows, because the divisor is 0',
        ),
    ],
)
def test_each_kind_of_gap_is_explained_once(cali, config, sentence):
    report = cali.run("solver.cpp", f"{config},output=stdout", "1").stdout
    assert len(re.findall(sentence, report)) == report.count("because") == 1
    assert not re.search(r"\b(nan|inf)\b", report, re.I)


def test_a_column_that_has_nothing_to_count_needs_no_reason(cali):
    assert "because" not in cali.run("solver.cpp", "runtime-report,io.bytes.read,region.stats,loop.stats", "1").stderr


def test_a_static_program_has_no_heap_of_0_bytes(cali):
    flags = ["-DMARKS", "-static", str(cali.prefix / "lib/libcaliper.a"), "-lm"]
    config = "runtime-report,mem.highwatermark,io.bytes,output=stdout"
    report = shell(cali.build("outside.c", *flags, linked=False), env=environment({"CONFIG": config})).stdout
    assert len(row(report, "work")) == 4
    assert '"Mem HWM MB", "Bytes read" and "Bytes written" are empty, because the program is linked stat' in report


def test_the_reasons_of_all_ranks_reach_the_file(cali):
    mpi = Mpi("mpich", cali)
    mpi.run(2, "life.c", "plain", CONFIG="spot,openmp.times,output=run.cali")
    (reason,) = reasons()
    assert '"Time (barrier) (total)" are empty, because no OpenMP' in reason
    mpi.run(2, "life.c", "after", "spot,openmp.times,output=run.cali")
    cali.query("--merge", *Path().glob("*of2.cali"), "-o", "merged.cali")
    assert reasons("merged.cali") == [reason]
