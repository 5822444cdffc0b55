"""A run that is killed again and again ends with the metrics of one that was left alone."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress

import pytest
from ruamel.yaml import YAML

from tests.pipeline.project import Project

STAGES = [
    "teacher_traces", "labels", "train_pruner", "hra@mine", "prune@mine", "train_mcg@mine", "dag@mine",
    "train_bcr@mine", "own_traces@mine", "eval_bcr@mine", "bfr_data@mine", "train_bfr@mine", "eval_bfr@mine",
    "original@mine", "answer@mine-lc-prompt", "examples@mine-tokenskip", "train@mine-tokenskip",
    "evaluate@mine-tokenskip",
]  # fmt: skip


def saved_work(project):
    sizes, restored = {}, {file.name for file in project.root.glob("artifacts/[!.]*/**/*.rows")}
    for pattern in ("*.rows", "checkpoint.safetensors"):
        for file in project.root.glob(f".cache/ctrlcot/*/*/*/{pattern}"):
            with suppress(FileNotFoundError):
                sizes[file] = (status := file.stat()).st_size and status.st_mtime_ns
    return {file: stamp for file, stamp in sizes.items() if stamp and file.name not in restored}


def kill_during(project, stage, rng):
    """Kill DVC and the stage at a random moment after it starts saving work. False if it finished first."""
    process = Project(project.root).cold().start("dvc", "repro", stage)
    if any(f"Running stage '{stage}'" in line for line in process.stdout):
        before = saved_work(project)
        while process.poll() is None and saved_work(project) == before:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.02))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
    process.communicate()
    name, _, key = stage.replace("original@mine", "answer@mine-original").replace("evaluate", "answer").partition("@")
    return process.returncode != 0 and not (project / f"artifacts/{name}/{key.replace('-', '/', 1) or 'lpd'}").exists()


def forget(project, stages):
    """Make a finished project as it was before these stages first ran."""
    lock = YAML().load(project / "dvc.lock")
    for stage in stages:
        shutil.rmtree(project / lock["stages"].pop(stage)["outs"][0]["path"])
    YAML().dump(lock, project / "dvc.lock")
    for folder in (".dvc/cache/runs", ".cache/ctrlcot", "metrics/rows"):
        shutil.rmtree(project / folder)


def test_a_run_killed_in_generation_pruning_and_training_ends_with_identical_metrics(finished, table1):
    stages = ["hra@mine", "prune@mine", "train_mcg@mine"]
    forget(finished, [*stages, "table1"])
    assert len(survive(finished, table1, stages, 3)) >= 2


@pytest.mark.chaos
def test_a_run_killed_twenty_times_ends_with_identical_metrics(new, table1):
    assert len(survive(new, table1, STAGES, 20)) == 20


def survive(new, table1, stages, kills):
    rng, landed = random.Random(0), []
    for number, stage in enumerate(stages, 1):
        # A stage that ends before its kill leaves that kill to the next one, so kills fall due a fifth early.
        due = min(kills, number * (kills + kills // 5) / len(stages))
        while len(landed) < due and kill_during(new, stage, rng):
            landed.append(stage)
    print(f"{len(landed)} kills, in {', '.join(landed)}")
    new.run("make", "table1")
    assert new.metrics() == table1.metrics() != {}
    # On a busy machine, the stage can end before its kill arrives.
    assert (new.work("hra")["rows_reused"] > 0) == ("hra@mine" in landed)
    for adapter in table1.root.glob("artifacts/**/*.safetensors"):
        assert (new / adapter.relative_to(table1.root)).read_bytes() == adapter.read_bytes()
    return landed
