"""A cluster under real Slurm, made of namespaces: a login host with the controller, and four hosts that run jobs.

Each host has its own name, address, /tmp, /dev/shm and clocks. The bridge between them is in a network
namespace that has no other interface. All lie in one PID namespace, whose first process reads a pipe from this one:
however the tests end, the kernel then takes the cluster down. Slurm and munge are unpacked, and are laid over /usr only
for these hosts.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import ROOT, need, shell

PACKAGES = Path(os.environ.get("UNPACKED_SLURM", ROOT / "target" / "slurm"))
LOGIN = "login"
# How far each host's time of day and its monotonic clock are from this machine's, in seconds. Only jobs see that time
# of day, since munge and Slurm refuse credentials from a clock that is minutes off. Files have the true one.
CLOCKS = {"n0": (7200, 300_000), "n1": (-10_800, 0), "n2": (0.25, 9_000_000), "n3": (93_600, 50)}
HOSTS = list(CLOCKS)
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate([LOGIN, *HOSTS], 1)}
# The seconds from Slurm's SIGTERM to its SIGKILL.
KILL_WAIT = 5
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/tmp",
    "HWLOC_COMPONENTS": "-gl,-opencl",
    # Over UCX's TCP, Debian's MPICH often hangs in MPI_Finalize. So the hosts' System V memory is its fabric.
    "UCX_TLS": "self,sysv",
    # The default fence of this Slurm lets ranks leave MPI_Init early, and Open MPI can crash on their first message.
    "SLURM_PMIX_FENCE": "ring",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_osc": "pt2pt",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}

SLURM = f"""
ClusterName=tests
SlurmctldHost={LOGIN}
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=/etc/slurm/task-prolog
SelectType=select/cons_tres
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=1000,sched_interval=1
SlurmdParameters=config_overrides
KillWait={KILL_WAIT}
JobRequeue=0
ReturnToService=2
NodeName={",".join(HOSTS)} CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""

TASK_PROLOG = """#!/bin/sh
case $LD_PRELOAD in *faketime*) ;; *) echo export LD_PRELOAD=${{LD_PRELOAD:+$LD_PRELOAD:}}{} ;; esac
echo export DONT_FAKE_MONOTONIC=1
echo export NO_FAKE_STAT=1
"""

# The first process of a host. Its arguments are the cluster's folder, the host's name, and the folders that all share.
BOOT = """
folder=$1 name=$2
shift 2
hostname $name
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount -t overlay overlay -o "lowerdir=$folder/$name/etc:$folder/etc:/etc" /etc
mkdir -p /run/munge /run/slurm /run/tmp
mount -t tmpfs tmpfs /run/tmp
for shared; do
    case $shared in /tmp/*) mkdir -p "/run$shared" && mount --bind "$shared" "/run$shared" ;; esac
done
mount --rbind /run/tmp /tmp
echo ready
read address
ip link set lo up
ip address add $address/24 dev eth0
ip link set eth0 up
exec > "$folder/$name/log" 2>&1
munged --force --key-file=/etc/slurm/munge.key --log-file=/run/munge/log --seed-file=/run/munge/seed
if [ $name = login ]; then slurmctld-wlm -D & else slurmd-wlm -D & fi
wait
"""

# Kills a host's processes, and first stops them so that none sees another end. It sees only the cluster's.
KILL_ALL = """
import contextlib, os, signal, sys
for number in (signal.SIGSTOP, signal.SIGSTOP, signal.SIGKILL):
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{process}/ns/uts") == sys.argv[1]:
                os.kill(int(process), number)
"""


def wait_until(condition, what, seconds=90):
    """Returns what the condition gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return found


def child_of(process):
    return Path(f"/proc/{process}/task/{process}/children").read_text().strip()


class Space:
    """Namespaces with a script as their first process, which says when it is ready."""

    def __init__(self, unshare, script, *arguments):
        command = [*unshare, "sh", "-ec", script, "sh", *map(str, arguments)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=ENVIRONMENT)
        if self.process.stdout.readline() != "ready\n":
            pytest.skip(f"namespaces cannot be made here: {self.process.communicate()[1]}")
        self.first = self.process.pid
        while Path(f"/proc/{self.first}/comm").read_text() != "sh\n":
            self.first = int(child_of(self.first))
        self.enter = ["nsenter", "--all", "--preserve-credentials", "--target", str(self.first)]

    def run(self, *command, **options):
        return shell(*self.enter, *command, env=ENVIRONMENT, **options)


class Cluster:
    """Use it in a `with`. Its hosts see the `shared` folders, and all that is outside /tmp, /run and /dev/shm."""

    def __init__(self, folder, shared, path):
        self.folder, self.shared, self.hosts = folder, [folder, *shared], {}
        self.environment = {**ENVIRONMENT, "PATH": f"{path}:{ENVIRONMENT['PATH']}"}

    def write_settings(self):
        faketime = [*Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")]
        if not faketime or not PACKAGES.exists():
            pytest.skip("Slurm or libfaketime is missing; make slurm-tests installs them")
        files = {
            "etc/hosts": "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()),
            "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "etc/slurm/slurm.conf": SLURM,
            # slurmd wants such a plugin, though it makes no cgroup.
            "etc/slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "etc/slurm/task-prolog": TASK_PROLOG.format(*faketime),
            "etc/slurm/munge.key": os.urandom(64).hex(),
            **{f"{name}/etc/hostname": name for name in ADDRESSES},
            **{f"{name}/etc/faketimerc": f"{offset:+}\n" for name, (offset, _) in CLOCKS.items()},
        }
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o700)

    def __enter__(self):
        need("ip")
        self.write_settings()
        script = """
            mount -t overlay overlay -o "lowerdir=$1/usr:/usr" /usr
            ip link add switch type bridge
            ip link set switch up
            echo ready
            exec 3<&0
            cat <&3 & wait $!"""
        self.switch = Space(["unshare", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"], script, PACKAGES)
        try:
            for name in ADDRESSES:
                self.boot(name)
            self.wait_until_idle()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for space in [self.switch, *self.hosts.values()]:
            space.process.communicate()

    def uptime_offset(self, name):
        """By how much a host's monotonic clock is ahead. That takes a kernel with time namespaces."""
        return CLOCKS[name][1] if name in CLOCKS and Path("/proc/self/ns/time").exists() else 0

    def boot(self, name):
        uptime = self.uptime_offset(name)
        clocks = ["--time", f"--monotonic={uptime}", f"--boottime={uptime}"] if uptime else []
        unshare = [*self.switch.enter, "unshare", "--net", "--uts", "--mount", "--fork", *clocks]
        host = self.hosts[name] = Space(unshare, BOOT, self.folder, name, *self.shared)
        inner = Path(f"/proc/{host.first}/status").read_text().partition("NSpid:")[2].splitlines()[0].split()[-1]
        self.switch.run(
            "ip", "link", "add", name, "up", "master", "switch", "type", "veth", "peer", "eth0", "netns", inner
        )
        print(ADDRESSES[name], file=host.process.stdin, flush=True)

    def run(self, *command, env=(), **options):
        """Runs a command on the login host, in the working folder."""
        variables = {**self.environment, **dict(env)}
        return shell(*self.hosts[LOGIN].enter, "env", "-C", os.getcwd(), *command, env=variables, **options)

    def wait_until_idle(self):
        def are_idle():
            return self.run("sh", "-c", "sinfo -hN -o %T || true").stdout.split() == ["idle"] * len(HOSTS)

        wait_until(are_idle, f"idle hosts; their logs are in {self.folder}")

    def submit(self, script, *flags):
        """Starts a batch job on all four hosts, in the working folder."""
        command = ["sbatch", "--parsable", "-N", len(HOSTS), *flags]
        return Job(self, self.run(*command, input=f"#!/bin/sh\n{script}\n").stdout.strip())

    def lose(self, name):
        """Takes a host away as a loss of power does: no packet tells the others. The controller is told."""
        self.switch.run("ip", "link", "delete", name)
        host = self.hosts.pop(name)
        namespace = os.readlink(f"/proc/{host.first}/ns/uts")
        self.switch.run(sys.executable, "-Ic", KILL_ALL, namespace)
        # nsenter has stopped with its child.
        host.process.send_signal(signal.SIGCONT)
        host.process.communicate()
        self.run("scontrol", "update", f"nodename={name}", "state=down", "reason=lost")

    def reset(self):
        """Ends all jobs, and brings lost hosts back."""
        self.run("scancel", "--user=root")
        for name in set(HOSTS) - set(self.hosts):
            self.boot(name)
        self.wait_until_idle()


class Job:
    def __init__(self, cluster, number):
        self.cluster, self.number, self.file = cluster, number, Path(f"slurm-{number}.out").absolute()

    def output(self):
        return self.file.read_text() if self.file.exists() else ""

    def state(self):
        return self.cluster.run("squeue", "-h", "-t", "all", "-j", self.number, "-o", "%T").stdout.strip()

    def wait(self, seconds=90):
        """Waits until all its processes have ended, and returns its state."""
        busy = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")
        return wait_until(lambda: (state := self.state()) not in busy and state, f"the end of {self.file}", seconds)
