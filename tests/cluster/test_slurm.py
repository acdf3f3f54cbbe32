"""The examples under a real SLURM with four nodes. `make test-cluster` runs this in a network of its own."""

import contextlib
import os
import re
import subprocess

import pytest

from support.programs import PROGRAMS, ROOT, run, wait_until

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket={home}/munge.sock
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmUser=root
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Port=17001
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Port=17002
NodeName=n3 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Port=17003
NodeName=n4 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 Port=17004
PartitionName=all Nodes=n1,n2 Default=YES State=UP
PartitionName=others Nodes=n3,n4 State=UP
"""


@pytest.fixture
def slurm(scratch, monkeypatch):
    home = scratch / "slurm"
    home.mkdir()
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    munge = {
        "socket": "munge.sock",
        "key-file": "munge.key",
        "pid-file": "munge.pid",
        "seed-file": "munge.seed",
    }
    with contextlib.ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(subprocess.Popen(words))
            stack.callback(process.terminate)

        start(
            "munged", "--foreground", "--force", *(f"--{name}={home / file}" for name, file in munge.items())
        )
        wait_until((home / "munge.sock").exists)
        start("slurmctld", "-D")
        for node in ("n1", "n2", "n3", "n4"):
            start("slurmd", "-D", "-N", node)
        wait_until(
            lambda: subprocess.run(["sinfo", "-h", "-o", "%D %T"], capture_output=True).stdout == b"4 idle\n"
        )
        yield
    for directory in scratch.glob("phonocache-*"):
        run("phonocache", "--dir", directory, "stop", status=None)


def test_two_nodes_build_four_shards_and_two_others_train_from_s3(
    slurm, team, scratch, ljspeech, monkeypatch
):
    monkeypatch.delenv("PHONOCACHE_SOCKET")
    monkeypatch.setenv("PATH", f"{PROGRAMS}:{os.environ['PATH']}")
    for name, value in {
        "LOCAL_SCRATCH": scratch,
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }.items():
        monkeypatch.setenv(name, str(value))

    def submit(script, partition):
        log = scratch / f"{script}.log"
        words = [
            "sbatch",
            "--wait",
            f"--partition={partition}",
            f"--output={log}",
            "--open-mode=append",
            script,
            ljspeech,
        ]
        assert subprocess.run(words, cwd=ROOT / "examples/slurm").returncode == 0, log.read_text()
        return log.read_text()

    assert sum(map(int, re.findall(r"(\d+) stored", submit("build.sbatch", "all")))) == 13_100
    assert re.findall(r"rows = \d+ (\w+)", submit("build.sbatch", "all"))[4:] == ["unchanged"] * 4
    nodes = re.findall(r"daemon (\d+): (\d+) rows, (\d+) computed", log := submit("train.sbatch", "others"))
    assert [node[1:] for node in nodes] == [("6550", "0")] * 2, log
    assert nodes[0][0] != nodes[1][0]


WHOLE, QUARTERS = ["0-of-1"], [f"{i}-of-4" for i in range(4)]


@pytest.mark.parametrize(
    ("command", "shards"),
    [
        ("sbatch --wait -n4 build", WHOLE),
        ("sbatch --wait -n4 --wrap 'srun ./build'", QUARTERS),
        ("sbatch --wait -n2 --array=0-1 build", ["0-of-2", "1-of-2"]),
        ("salloc -n4 ./build", WHOLE),
        ("srun -n2 sh -c '[ $SLURM_PROCID = 1 ] || sbatch --wait -n2 build'", WHOLE),
        ("script -qec 'srun -n4 --pty ./build' /dev/null", QUARTERS),
        ("script -qec 'srun -n4 --pty bash --norc' /dev/null", WHOLE),
    ],
)
def test_shard_auto_leaves_no_part_unbuilt(slurm, scratch, daemon, command, shards):
    (scratch / "m.csv").write_text("a|one\n")
    build = f"{PROGRAMS}/phonocache --socket {daemon.socket} build d m.csv --exec 'wc -c' --shard auto"
    (scratch / "build").write_text(f"#!/bin/sh\n{build}\n")
    (scratch / "build").chmod(0o755)
    with subprocess.Popen(command, shell=True, cwd=scratch, stdin=subprocess.PIPE) as job:
        job.stdin.write(b"./build; exit\n")
        job.stdin.flush()
        assert job.wait(60) == 0
    assert sorted(path.name for path in scratch.glob("*.pack")) == [f"d.{shard}.pack" for shard in shards]
