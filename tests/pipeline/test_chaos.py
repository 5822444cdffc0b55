"""A run that is killed again and again ends with the metrics of one that was left alone."""

import os
import random
import signal
import time
from contextlib import suppress

import pytest

STAGES = [
    "teacher_traces", "labels", "train_pruner", "hra@mine", "prune@mine", "train_mcg@mine", "dag@mine",
    "train_bcr@mine", "own_traces@mine", "eval_bcr@mine", "bfr_data@mine", "train_bfr@mine", "eval_bfr@mine",
    "baselines@mine", "tokenskip_data@mine", "train_tokenskip@mine", "eval_tokenskip@mine",
]  # fmt: skip


def saved_work(project):
    sizes = {}
    for pattern in ("*.rows", "checkpoint.safetensors"):
        for file in project.root.glob(f".cache/ctrlcot/*/*/*/{pattern}"):
            with suppress(FileNotFoundError):
                sizes[file] = file.stat().st_mtime_ns
    return sizes


def kill_during(project, stage, rng):
    """Kill DVC and the stage at a random moment after it starts saving work. False if it finished first."""
    process = project.start("dvc", "repro", stage)
    if any(f"Running stage '{stage}'" in line for line in process.stdout):
        before = saved_work(project)
        while process.poll() is None and saved_work(project) == before:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.02))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
    process.communicate()
    name, _, key = stage.partition("@")
    return process.returncode != 0 and not (project / f"artifacts/{name}/{key or 'lpd'}").exists()


@pytest.mark.parametrize(
    ("stages", "kills"),
    [(["hra@mine", "prune@mine", "train_mcg@mine"], 3), pytest.param(STAGES, 20, marks=pytest.mark.chaos)],
    ids=["short", "long"],
)
def test_killed_runs_end_with_identical_metrics(new, table1, stages, kills):
    rng, landed = random.Random(0), []
    for number, stage in enumerate(stages, 1):
        # A stage that ends before its kill leaves that kill to the next one.
        while len(landed) < number * kills / len(stages) and kill_during(new, stage, rng):
            landed.append(stage)
    print(f"{len(landed)} kills, in {', '.join(landed)}")
    assert len(landed) >= (kills if kills > 3 else 2)
    new.run("make", "table1")
    assert new.metrics() == table1.metrics() != {}
    assert new.work("hra")["rows_reused"] > 0
    for adapter in table1.root.glob("artifacts/*/*/*/*.safetensors"):
        assert (new / adapter.relative_to(table1.root)).read_bytes() == adapter.read_bytes()
