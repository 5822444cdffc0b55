"""DVC as a team uses it: pushing, pulling in a clone, and sweeps."""

import os
import shutil
import sys
from pathlib import Path

from tests.conftest import read_jsonl
from tests.pipeline.project import Project
from tests.server import chat_reply, serving


def test_a_fresh_clone_pulls_has_nothing_to_rerun_and_pays_for_nothing_twice(finished, tmp_path):
    calls = []

    def teacher(_, request, __):
        calls.append(request)
        text = request["messages"][0]["content"].rpartition("\n\n")[2].replace(" the", "")
        return chat_reply(text)

    with serving(teacher) as server:
        finished.edit("experiment.lpd", teacher={"model": "paid", "base_url": server})
        finished.run("make", "table1")
        paid = len(calls)
        finished.run("dvc", "remote", "add", "--default", "team", str(tmp_path / "remote"))
        finished.commit()
        finished.run("dvc", "push")
        finished.run("git", "clone", "-q", ".", str(tmp_path / "clone"))
        clone = Project(tmp_path / "clone")
        (clone / ".venv").symlink_to(sys.prefix)
        clone.run("dvc", "pull")
        assert clone.repro("table1") == set() and not (clone / ".cache/ctrlcot").exists()

        clone.edit("experiment.runs.mine.budgets", Mid=19)
        clone.append("ctrlcot/pruning/labels.py", "# A comment.\n")
        assert {"labels", "train_pruner", "eval_bcr@mine", "train@mine-tokenskip"} < clone.make("table1")
    assert len(calls) == paid > 1 and "2 + 3 = 5" in str(calls[0])  # The run starts with a trial call.
    tests = sum(len(read_jsonl(clone / f"artifacts/data/mine/{part}.jsonl")) for part in ("test", "validation"))
    assert clone.work("eval_bcr")["rows_generated"] == tests < clone.work("eval_bcr")["rows_reused"]
    assert (
        clone.work("teacher_traces", "lpd")["rows_generated"]
        == clone.work("train", "mine/tokenskip")["tokens_trained"]
        == 0
    )

    def replies():
        return {row for file in clone.root.glob(".cache/ctrlcot/v1/teacher/*/*.rows") for row in file.open()}

    bought = replies()
    shutil.rmtree(clone / ".cache/ctrlcot/v1/teacher")  # As after a pull that no stage has followed.
    clone.edit("experiment.lpd", teacher={"model": "rules"})
    clone.run("dvc", "repro", "--single-item", "labels")
    clone.ctrlcot("cache", "--clear")
    clone.run("dvc", "gc", "--workspace", "--force")
    assert replies() == bought != set()


def test_a_sweep_needs_no_activated_environment_and_leaves_the_params_short(finished, tmp_path):
    (tmp_path / "dvc").symlink_to(Path(sys.executable).with_name("dvc"))
    finished.environment["PATH"] = f"{tmp_path}{os.pathsep}{os.defpath}"
    before = (finished / "params.yaml").read_text()
    key = "experiment.runs.mine.recipe.learning_rate"
    finished.run("dvc", "exp", "run", "table1", "--queue", "--name", "rate", "--set-param", f"{key}=0.01,1e-4")
    finished.run("dvc", "exp", "run", "--run-all")
    assert (finished / "params.yaml").read_text() == before
    compared = finished.run("dvc", "metrics", "diff", "rate-1", "rate-2")
    assert "CtrlCoT High.json" in compared and max(map(len, compared.splitlines())) < 120

    finished.run("dvc", "exp", "apply", "rate-2")
    assert finished.params()["experiment"]["runs"]["mine"]["recipe"]["learning_rate"] == 1e-4
    # DVC writes each item of a list on a line of its own, and wraps long paths.
    assert before.count("\n") < 100 and (finished / "params.yaml").read_text().count("\n") < 150
    assert "Kept your settings" in finished.run(sys.executable, "-m", "ctrlcot", "select", "demo")
    assert finished.params()["experiment"]["name"] == "demo"
