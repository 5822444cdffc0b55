"""The launcher of docs/clusters.md, under a real Slurm. Run with `make test-slurm`."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from itertools import combinations
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.pipeline.project import Project
from tests.pipeline.test_harness import executable, stage_with

pytestmark = pytest.mark.slurm
LAUNCHER = re.search(r"launcher: (srun .*)", (ROOT / "docs/clusters.md").read_text())[1]
TRIAL = "stages/harness/run trial mine"


class OnCluster(Project):
    """Its commands run in the cluster's network."""

    def __init__(self, root, folder, pid):
        super().__init__(root)
        self.records, self.enter = Path(folder, "jobs.txt"), ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self.started = []
        self.cold().environment["SLURM_CONF"] = f"{folder}/slurm.conf"
        executable(self, "nvidia-smi", "")
        self.edit("resources", launcher=LAUNCHER)

    def start(self, *command):
        self.started.append(process := super().start(*self.enter, *command))
        return process

    def jobs(self):
        """Slurm's own records, once every job has ended."""
        deadline = time.monotonic() + 60
        while self.run("squeue", "--noheader"):
            assert time.monotonic() < deadline, "a job is still there"
            time.sleep(0.5)
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in self.records.read_text().splitlines()]


@pytest.fixture
def cluster(new):
    if os.geteuid() or not all(map(shutil.which, ["srun", "munge", "ip"])):
        pytest.fail("this needs root, and Debian's slurm-wlm, munge and iproute2", pytrace=False)
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as folder:
        private = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        command = [*private, Path(__file__).with_name("slurm.sh"), folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemons:
            assert daemons.stdout.readline() == b"ready\n"
            yield (project := OnCluster(new.root, folder, daemons.pid))
            # An srun that a failed test left behind would wait for its job for ever.
            for process in project.started:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)


def test_table1_is_the_same_when_its_stages_run_as_jobs_side_by_side(cluster, table1):
    cluster.run("make", "-j2", "table1")
    assert cluster.metrics() == table1.metrics()
    jobs = cluster.jobs()
    assert {job["JobState"] for job in jobs} == {"COMPLETED"}
    manifests = [cluster.json(file) for file in (cluster / "artifacts").rglob("manifest.json")]
    worked = [m for m in manifests if any(m.get("work", {}).get(key) for key in ("rows_generated", "tokens_trained"))]
    assert 0 < len(worked) <= len(jobs) < len(manifests)
    assert any(a["StartTime"] < b["EndTime"] and b["StartTime"] < a["EndTime"] for a, b in combinations(jobs, 2))


def test_inside_an_allocation_stages_run_once_and_side_by_side_with_a_gpu_each(cluster):
    meet = "[time.sleep(1) for _ in range(60) if len(os.listdir('met')) < 2]"
    note = "print('held', len(os.listdir('met')))"
    stage_with(cluster, f"Path('met', os.environ['CUDA_VISIBLE_DEVICES']).touch(); {meet}; {note}")
    (cluster / "met").mkdir()
    allocation = ["salloc", "--ntasks=2", "--cpus-per-task=8", "--gres=gpu:2", "--mem=128G", "sh", "-c"]
    output = cluster.run(*allocation, f"{TRIAL} a --gpu & {TRIAL} b --gpu; wait")
    assert re.findall(r"held \d", output) == ["held 2"] * 2 and len(cluster.jobs()) == 1

    cluster.edit("resources", launcher="srun --gres=gpu:1")
    output = cluster.run(*allocation, f"{TRIAL} c --gpu", fails=True)
    assert "add --ntasks=1" in output and "held" not in output


@pytest.mark.parametrize("how", ["scancel", "Ctrl-C"])
def test_a_job_that_is_stopped_fails_its_stage_and_publishes_nothing(cluster, how):
    wait = "Path('again').exists() or time.sleep(100)"
    stage_with(cluster, f"(stage.out / 'half').touch(); print('started', flush=True); {wait}")
    running = cluster.start(*TRIAL.split(), "--gpu")
    assert any("started" in line for line in running.stdout)
    if how == "scancel":
        cluster.run("scancel", "--me")
    else:
        os.killpg(running.pid, signal.SIGINT)
    running.communicate(timeout=45)
    assert running.returncode and not (cluster / "artifacts/trial/mine").exists()
    (cluster / "again").touch()
    cluster.run(*TRIAL.split(), "--gpu")
    assert (cluster / "artifacts/trial/mine/half").exists()
    assert [job["JobState"] == "COMPLETED" for job in cluster.jobs()] == [False, True]
