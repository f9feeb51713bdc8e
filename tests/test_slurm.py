"""Jobs under real Slurm, on four hosts whose clocks differ by hours. Each ends with a report, or a command."""

import json
import os
import re
import shlex
from functools import partial
from pathlib import Path

import pytest
from cluster import HOSTS, wait_until
from harness import CURRENT, environment, read, row
from mpis import Mpi, merge, steps
from test_waits import latencies

SPOT = "spot,output=run.cali,region.count"
# Each starts one rank on each host of an allocation.
LAUNCHERS = {
    "pmi2": ("mpich", "srun --mpi=pmi2"),
    "pmix": ("openmpi", "srun --mpi=pmix"),
    "hydra": ("mpich", "mpirun.mpich -n 4"),
    "orte": ("openmpi", "mpirun.openmpi -n 4"),
}


def command(cali, launcher, arguments, around="cali-run"):
    mpi, start = LAUNCHERS[launcher]
    return f"{start} {around} {Mpi(mpi, cali).build('hosts.c')} {arguments}"


def configured(config):
    names = environment({**CURRENT, "CONFIG": config}).items()
    return shlex.join(["env", *(f"{name}={value}" for name, value in names if name.startswith("CALI_"))])


def printed(output):
    """What the ranks have printed after each step."""
    lines = re.findall(r"rank=\d steps=\d+ work=\S+ sending=\S+ receiving=[\d.]+\n", output)
    return [{name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)} for line in lines]


def measured(output):
    """The last of that for each rank."""
    return {int(line["rank"]): line for line in printed(output)}


def region(report, name):
    (found,) = [region for region in report["regions"] if region["path"][-1] == name]
    return found


def visits_by_rank(cali, *traces):
    query = "select mpi.rank,count() where event.end#region=work group by mpi.rank format json"
    return {found["mpi.rank"]: found["count"] for found in json.loads(cali.query("-q", query, *traces))}


def completed(slurm, script):
    job = slurm.submit(script)
    assert job.wait() == "COMPLETED", job.output()
    return job.output()


def under_way(slurm, script, *flags, files=None):
    """A job that has made some steps. If its ranks keep such `files`, those have some too."""
    job = slurm.submit(script, *flags)

    def has_steps():
        assert job.state() in ("PENDING", "RUNNING"), job.output()
        assert "error" not in job.output(), job.output()
        return len(ranks := measured(job.output())) == 4 and min(rank["steps"] for rank in ranks.values()) >= 5

    def versions():
        return {path: path.stat().st_mtime_ns for path in Path().glob(files)}

    def have_changed(earlier):
        return sum(earlier.get(path) != time for path, time in versions().items()) == 4

    wait_until(has_steps, "five steps")
    # The next version of a file may have been begun earlier.
    for _ in range(2 if files else 0):
        wait_until(partial(have_changed, versions()), "checkpoints")
    return job


def merged(cali, job):
    """The report that the command in the job's output makes."""
    merge(cali, job.output())
    (file,) = [path for path in Path().glob("overview-*.cali") if "of4" not in path.name]
    return cali.explained(file)


def assert_has_steps(report, job, least=5):
    """All four ranks are in it, each with at least so many steps and with no more than it has made."""
    most = max(rank["steps"] for rank in measured(job.output()).values()) + 2
    work = region(report, "work")
    assert report["rank_count"] == 4
    assert least <= work["calls"] <= most
    assert least * 0.03 <= work["total"] <= report["elapsed"] < 300


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_batch_job_ends_with_the_report_of_cali_run(slurm, cali, launcher):
    output = completed(slurm, command(cali, launcher, 15, "cali-run -o job"))
    assert output.count("4 ranks, ") == 1 and "cannot meet" not in output and "panicked" not in output
    assert sorted(path.suffix for path in Path().iterdir()) == [".cali", ".out"]
    report, own = cali.explained("job.cali"), measured(output).values()
    work, mean = region(report, "work"), sum(rank["work"] for rank in own) / 4
    assert (report["rank_count"], work["calls"]) == (4, 15)
    assert work["total"] == pytest.approx(mean, rel=0.1)
    assert (report["ranks"]["slowest"], report["ranks"]["slowest_host"], work["slowest"]) == (2, "n2", 2)
    assert [block["host"] for block in report["ranks"]["useful"]] == HOSTS
    assert work["load_balance"] == pytest.approx(mean / max(rank["work"] for rank in own), rel=0.1)
    sent = [(pair["from"], pair["to"], pair["count"], pair["bytes"]) for pair in report["ranks"]["messages"]]
    assert sent == [(rank, (rank + 1) % 4, 15, 15_000 * (rank + 1)) for rank in range(4)]
    assert "(in MPI)" not in [wait["call"] for wait in report["waits"] if wait["time"] > report["elapsed"] / 2]
    assert max(rank["work"] for rank in own) < report["elapsed"] < 90
    assert all(0 <= (process["start"] or 0) < 90 and process["cpu"] < 90 for process in report["processes"])
    assert slurm.run("srun", "-N4", "sh", "-c", "ls -d /tmp/cali-run* 2> /dev/null || true").stdout == ""


@pytest.mark.parametrize("launcher", ["pmi2", "pmix"])
def test_srun_alone_prints_one_report_of_all_hosts(slurm, cali, launcher):
    line = command(cali, launcher, 5, "-N4 " + configured("runtime-report"))
    done = slurm.run("sh", "-c", line)
    work = [rank["work"] for rank in measured(done.stdout).values()]
    assert row(done.stderr, "work")[:3] == pytest.approx([min(work), sum(work) / 4, max(work)], rel=0.2)
    assert "CALIPER" not in done.stderr and not os.listdir()


@pytest.mark.parametrize("place", ["/tmp", "rank$SLURM_PROCID"])
def test_ranks_meet_although_they_work_in_different_folders(slurm, cali, place):
    around = configured(SPOT.replace("run", f"{Path.cwd()}/run"))
    inside = f"""sh -c 'mkdir -p {place}; cd {place}; exec "$@"' sh"""
    assert "cannot meet" not in completed(slurm, command(cali, "pmix", 3, f"{inside} {around}"))
    assert steps() == [3, 3, 12]


@pytest.mark.parametrize("host", ["login", "n0"])
def test_cali_run_around_srun_reports_the_ranks_of_all_hosts(slurm, cali, host):
    line = "cali-run -o job " + command(cali, "pmix", 5, "-N4")
    output = slurm.run("sh", "-c", line).stderr if host == "login" else completed(slurm, line)
    report = cali.explained("job.cali")
    assert (report["rank_count"], region(report, "work")["calls"]) == (4, 5)
    assert "4 ranks, " in output and 0.3 < report["elapsed"] < 90
    assert all(0 <= (process["start"] or 0) < 90 for process in report["processes"])
    assert [path.name for path in Path().iterdir() if path.suffix != ".out"] == ["job.cali"]


def test_cali_run_around_two_steps_has_the_traces_of_both(slurm, cali):
    step = command(cali, "pmix", 2, "-N4")
    done = slurm.run("cali-run", "--marker-trace", "-o", "job", "-f", "cali", "--", "sh", "-c", f"{step}; {step}")
    assert "nothing was recorded" not in done.stderr
    assert visits_by_rank(cali, "job_results.cali") == dict.fromkeys(range(4), 4)


@pytest.mark.parametrize("launcher", ["pmi2", "pmix"])
def test_scancel_leaves_files_and_a_command(slurm, cali, launcher):
    job = under_way(slurm, command(cali, launcher, 0))
    slurm.run("scancel", job.number)
    assert job.wait() == "CANCELLED"
    assert "because of SIGTERM" in job.output() and not [*Path().glob(".caliper*")]
    assert_has_steps(merged(cali, job), job)


def test_a_time_limit_leaves_files_and_a_command(slurm, cali):
    job = under_way(slurm, command(cali, "pmi2", 0, configured(SPOT)), "--time=10")
    # The controller refuses a second that has passed by the time it is asked.
    slurm.run("scontrol", "update", f"job={job.number}", "endtime=now+3seconds")
    assert job.wait() == "TIMEOUT"
    merge(cali, job.output())
    counts = [rank["steps"] for rank in measured(job.output()).values()]
    least, most, total = steps()
    assert min(counts) <= least <= most <= max(counts) + 2 and total >= sum(counts)


def test_sigkill_for_all_that_a_step_has_started_leaves_files_and_a_command(slurm, cali):
    job = under_way(slurm, command(cali, "pmi2", 0), files="*of4.cali")
    slurm.run("scancel", f"{job.number}.0")
    assert job.wait() == "FAILED"
    assert_has_steps(merged(cali, job), job)


@pytest.mark.parametrize("launcher, ending", [("pmix", "abort 1"), ("pmi2", "kill 0"), ("orte", "crash 3")])
def test_a_rank_that_fails_leaves_the_files_of_all(slurm, cali, launcher, ending):
    job = slurm.submit("export SLURM_KILL_BAD_EXIT=1\n" + command(cali, launcher, f"50 {ending}"))
    assert job.wait() == "FAILED"
    assert_has_steps(merged(cali, job), job)


def test_the_files_of_a_job_in_its_hosts_own_storage_outlast_it(slurm, cali):
    job = under_way(slurm, "cd /tmp\n" + command(cali, "pmix", 0))
    slurm.run("scancel", job.number)
    job.wait()
    assert_has_steps(merged(cali, job), job)


@pytest.mark.parametrize("host", ["n0", "n2"])
def test_a_lost_host_leaves_the_files_of_all_ranks(slurm, cali, host):
    job = under_way(slurm, command(cali, "pmix", 0), files="*of4.cali")
    slurm.lose(host)
    assert job.wait() == "NODE_FAIL"
    assert_has_steps(merged(cali, job), job)


def test_the_traces_of_a_killed_step_stay(slurm, cali):
    job = under_way(slurm, command(cali, "pmi2", 0, "cali-run --marker-trace -d run --"), files="run/*/traces/*.cali")
    slurm.run("scancel", f"{job.number}.0")
    job.wait()
    counts = visits_by_rank(cali, *Path().glob("run/cali-run-*/traces"))
    assert sorted(counts) == [0, 1, 2, 3] and min(counts.values()) >= 5
    cali.export("-o", "run.pftrace", *Path().glob("run/cali-run-*/traces"))


def test_outside_a_job_the_files_of_hosts_whose_clocks_differ_are_of_one_run(cali):
    """MPICH's mpirun gives its ranks no name of their job."""
    mpich = Mpi("mpich", cali)
    rank = ["sh", "-c", 'hostname "host$1" && exec faketime -f "$1" "$0" after "$2"', mpich.build("life.c")]
    done = mpich.mix(*(["unshare", "-u", *rank, clock, SPOT] for clock in ("-1h", "-3h", "-2h")))
    assert merge(cali, done.stderr).stderr == "" and steps() == [1, 3, 6]


def test_a_job_on_another_host_with_the_same_process_id_keeps_its_own_overview(slurm):
    for host in HOSTS[:2]:
        slurm.run("srun", "-w", host, "unshare", "--pid", "--fork", "--mount-proc", "cali-run", "sleep", "0.1")
    first, second = sorted(os.listdir(), key=len)
    assert second == first.replace(".cali", "-2.cali")


def test_without_cali_run_checkpoints_outlast_a_lost_host(slurm, cali):
    job = under_way(slurm, command(cali, "pmix", 0, configured(f"{SPOT},checkpoint=0.2")), files="*of4.cali")
    slurm.lose("n3")
    assert job.wait() == "NODE_FAIL"
    merge(cali, job.output())
    least, most, total = steps()
    assert 5 <= least <= most <= measured(job.output())[0]["steps"] + 2 and total >= 4 * least


def test_ranks_with_the_same_process_id_keep_their_own_traces(slurm, cali):
    same_id = """unshare --pid --fork --mount-proc sh -c '"$@"; true' sh"""
    completed(slurm, command(cali, "orte", 4, f"{same_id} cali-run --runtime-trace -d run -f cali --"))
    assert len(os.listdir("run")) == 4 and visits_by_rank(cali, "run") == dict.fromkeys(range(4), 4)


@pytest.mark.parametrize(
    "launcher, around",
    [
        ("pmi2", "cali-run --runtime-trace -d run -f cali --"),
        ("pmix", configured("event-trace,trace.mpi.messages,outdir=run")),
    ],
    ids=["cali-run", "CALI_CONFIG"],
)
def test_a_trace_across_hosts_has_one_clock(slurm, cali, launcher, around):
    lines = printed(completed(slurm, command(cali, launcher, 10, around)))
    flows = latencies(cali, "run")
    assert len(flows) == 40 and 0 <= min(flows) and max(flows) < 30e6

    def moments(rank, name):
        return [line[name] - slurm.uptime_offset(HOSTS[rank]) for line in lines if line["rank"] == rank]

    def waited(rank):
        pairs = zip(moments((rank - 1) % 4, "sending"), moments(rank, "receiving"), strict=True)
        return sum(max(0, sent - began) for sent, began in pairs)

    ranks = cali.explained("run")["ranks"]
    late = [wait for wait in ranks["waits"] if wait["call"] == "MPI_Recv"]
    found = [sum(wait["seconds"] for wait in late if wait["for_rank"] == (rank - 1) % 4) for rank in range(4)]
    assert found == pytest.approx([waited(rank) for rank in range(4)], rel=0.1, abs=0.05)
    assert (ranks["slowest"], ranks["slowest_host"]) == (2, "n2")


def test_mpi_caliquery_shares_files_between_hosts(slurm, cali):
    query = "select mpi.rank,count(),sum(time.duration.ns) where event.end#region=work group by mpi.rank format cali"
    queries = [f"srun --mpi={kind} mpi-caliquery -q '{query}' -o {kind}.cali traces" for kind in ("pmi2", "pmix")]
    traced = command(cali, "pmi2", 6, configured("event-trace,outdir=traces"))
    own = measured(completed(slurm, " && ".join([traced, *queries])))
    for file in ("pmi2.cali", "pmix.cali"):
        rows = {int(record["mpi.rank"]): record for record in read(file)[0]}
        assert [int(rows[rank]["count"]) for rank in range(4)] == [6] * 4
        times = [float(rows[rank]["sum#time.duration.ns"]) / 1e9 for rank in range(4)]
        assert times == pytest.approx([own[rank]["work"] for rank in range(4)], rel=0.2)


def test_a_warning_comes_once_for_each_host(slurm, cali):
    # The times of files in /dev/shm are those of their host, which libfaketime cannot arrange.
    line = command(cali, "pmi2", 1, "-n8 env -u LD_PRELOAD " + configured("runtime-report,no_such_option"))
    ranks = re.findall(r"== CALIPER: rank (\d): .*no_such_option", completed(slurm, line.replace("srun", "srun -O")))
    assert sorted(int(rank) // 2 for rank in ranks) == list(range(len(HOSTS)))


@pytest.mark.parametrize("launcher", ["pmi2", "hydra", "orte"])
def test_the_status_of_a_job_comes_from_all_its_hosts(slurm, cali, launcher):
    mpi, start = LAUNCHERS[launcher]
    job = slurm.submit(f"nice {start} nice cali-run {Mpi(mpi, cali).build('deadlock.c')} mismatch")
    wait_until(lambda: job.output().count("ready") == 4, "the ranks")
    # Those of another allocation must not choose the hosts.
    status = partial(slurm.run, "cali-status", "--job", job.number, env={"SLURM_NTASKS": "1", "SLURM_JOB_ID": "99"})
    # The ranks do not all count as stuck from the same moment.
    text = wait_until(lambda: "has not entered" in (text := status().stdout) and text, "the sentence")
    assert [line[:13].strip() for line in text.splitlines()[:2]] == ["ranks 0-2", "rank  3 on n3"]
    assert text.splitlines()[2:] == ["Rank 3 waits for rank 0, which is in a barrier that rank 3 has not entered."]
    done = status("--format=json", "--checkpoint")
    threads = sorted(json.loads(done.stdout), key=lambda thread: thread["rank"])
    assert [thread["host"] for thread in threads] == HOSTS and all(0 < one["mpi"]["seconds"] < 90 for one in threads)
    merge(cali, done.stderr)
    assert "75.0%   main > steps > exchange > MPI_Barrier" in status("--watch", "--interval=0.2", "--count=1").stdout
    assert job.state() == "RUNNING"
