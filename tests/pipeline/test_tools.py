"""The commands that work on a project."""

import re

import pytest

from ctrlcot import Pruner, Reasoner, UserError
from ctrlcot.commands.export import export_run
from ctrlcot.model import hardware
from tests.conftest import read_jsonl, write_jsonl

QUESTION = "Ava has 3 pens and buys 4 more. How many pens does Ava have now?"


@pytest.mark.parametrize(("kind", "merge", "budget"), [("bfr", False, None), ("bcr", True, 100)])
def test_the_cards_own_code_gives_the_answer_that_solve_gives(finished, kind, merge, budget, monkeypatch, capsys):
    monkeypatch.chdir(finished.root)
    export_run("mine", finished / "out", kind, merge)
    # The card's code only asks for the budget. And the export stays in the run's float32, whatever `auto` would be.
    monkeypatch.setattr(hardware, "_cpu_has_bfloat16", lambda: True)
    (ours,), exported = Reasoner.load(run="mine").solve([QUESTION], budget, limit=False), Reasoner.load("out")
    assert exported.solve([QUESTION], budget, limit=False) == [ours]
    assert exported._open[1].setup.dtype == "float32"
    with pytest.raises(UserError, match="budget"):
        Reasoner.load("out").solve([QUESTION], None if budget else 5, limit=False)
    with pytest.raises(UserError, match="not empty"):
        export_run("mine", finished / "out", kind, merge)

    card = (finished / "out/README.md").read_text()
    measured = finished.json("metrics/table1.json")["mine"]["BFR" if kind == "bfr" else "CtrlCoT"]
    assert all(f"{cell['tokens']:.2f}" in card for cell in measured.values())
    monkeypatch.chdir("out")
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], {})
    assert capsys.readouterr().out == ours.output + "\n"


def test_solve_gives_the_outputs_that_the_tables_were_made_from(finished):
    traces = [t for t in read_jsonl(finished / "artifacts/eval_bcr/mine/traces.jsonl") if t["variant"] == "High"]
    write_jsonl(finished / "in.jsonl", [{"question": trace["question"]} for trace in traces])
    options = ["--run", "mine", "--budget", "8", "--no-limit", "--max-new-tokens", "64"]
    finished.ctrlcot("solve", "--file", "in.jsonl", "-o", "out.jsonl", *options)
    solved = read_jsonl(finished / "out.jsonl")
    assert [(row["output"], row["tokens"]) for row in solved] == [(t["output"], t["tokens"]) for t in traces]
    assert (
        finished.ctrlcot("solve", "Hi", "--run", "min", fails=True)
        == "Error: no run `min` has been trained here; use mine\n"
    )


def test_prune_defaults_to_the_projects_own_pruner_once_there_is_one(table1, new, tiny_pruner, taught):
    assert Pruner.load(project=new.root).model.name == tiny_pruner.name
    pruner = Pruner.load(project=table1.root)
    assert (pruner.model.folder, pruner.vocabulary.folder) == (table1 / "artifacts/train_pruner/lpd/model", taught)


def test_clearing_the_cache_spares_what_results_use_and_unfinished_work(finished):
    def adapters():
        return set(finished.root.glob(".cache/ctrlcot/v1/adapters/*"))

    finished.run("dvc", "repro", "--single-item", "--force", "train_bfr@mine")
    (old,) = finished.json("artifacts/train_bfr/mine/manifest.json")["cache"]
    finished.edit("experiment.runs.mine", seed=1)
    finished.run("dvc", "repro", "--single-item", "train_bfr@mine")
    (finished / ".cache/ctrlcot/v1/adapters/unfinished").mkdir()
    before = adapters()
    assert "Unused, MB" in finished.ctrlcot("cache") and adapters() == before
    finished.ctrlcot("cache", "--clear")
    assert before - adapters() == {finished / f".cache/ctrlcot/{old}"}


def test_a_changed_stand_in_for_the_hub_is_noticed(new):
    new.environment["CTRLCOT_DATA_DIR"] = "data"
    new.edit("experiment.runs.mine.dataset", train={"hub": "some/set", "mirror": "train.csv"})
    new.run("stages/harness/run", "inputs:data", "mine")
    new.ctrlcot("check")
    new.append("data/train.csv", "What is 3 + 4?,7\n")
    assert "run `dvc repro -f -s data@mine`" in new.ctrlcot("check", fails=True)


def test_plan_lists_what_follows_a_change(finished):
    finished.edit("experiment.runs.mine", bfr_budgets=[8, 20, 30])
    lines = [line for line in finished.ctrlcot("plan").replace("\\", "").splitlines() if line.startswith("| ")]
    header, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    planned = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    stages = [f"{name}@mine" for name in ("bfr_data", "train_bfr", "eval_bfr", "eval_bcr", "grade")]
    assert set(planned) == {*stages, "table1", "Total"}
    for stage in ("bfr_data", "eval_bfr"):
        work = finished.work(stage)
        assert 1 / 3 < int(planned[f"{stage}@mine"]["Generated tokens"]) / (work["tokens_generated"] or 1) < 3
    assert 1 / 3 < int(planned["train_bfr@mine"]["Trained tokens"]) / finished.work("train_bfr")["training_tokens"] < 3
    minutes = [float(row["Minutes"] or 0) for row in planned.values()]
    assert minutes[-1] == pytest.approx(sum(minutes[:-1]), abs=0.03) and 0.01 < minutes[-1] < 10


def test_doctor_finds_a_backbone_that_does_not_stop(new):
    new.edit("experiment.runs.mine", cap=2)
    output = new.ctrlcot("doctor", fails=True)
    assert "a training step on the longest sample" in output and "the adapter loads again" in output
    assert output.endswith("outputs stopped within 2 tokens; raise cap\n")
