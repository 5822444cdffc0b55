"""`make table1` on a tiny model, and what real DVC reruns after each kind of change."""

import math
import re
import shutil

from tests.conftest import read_jsonl
from tests.pipeline.project import stages_run

RUN = "experiment.runs.mine"


def at(run, names):
    return {f"{name}@{run}" for name in names.split()}


def test_every_row_is_computed_from_kept_outputs_and_no_ablation_runs(table1):
    scores, traces = (
        table1.json("metrics/table1.json")["mine"],
        read_jsonl(table1 / "artifacts/grade/mine/traces.jsonl"),
    )
    graded = ["LC-Prompt", "Truncation", "TokenSkip", "TokenSkip (scaled cap)", "CtrlCoT"]
    graded += ["ctrlcot-plus", "ctrlcot-plus (no limit)"]
    assert {m: list(cells) for m, cells in scores.items()} == {"Original": ["-"], "BFR": ["-"]} | {
        method: ["High", "Low"] for method in graded
    }
    for method, cells in scores.items():
        for strength, cell in cells.items():
            own = [trace for trace in traces if (trace["method"], trace["variant"]) == (method, strength)]
            assert cell["accuracy"] == round(100 * sum(trace["correct"] for trace in own) / 9, 2)
            assert cell["tokens"] == round(sum(trace["tokens"] for trace in own) / 9, 2)
    assert 0 < scores["Original"]["-"]["accuracy"] < 100
    assert {trace["output"] for trace in traces if trace["method"] == "TokenSkip"} - {t["output"] for t in traces[:9]}
    assert scores["CtrlCoT"]["High"]["teacher"] == "rules"
    log = (table1 / ".cache/table1.log").read_text()
    assert (table1 / "metrics/table1.md").read_text() in log
    assert "HRA's answer filter kept" in log and "## Recommendation" in log
    assert "hra@mine" in stages_run(log) and "ablations@mine-dag" not in stages_run(log)
    assert not re.search("Running stage|didn't change|Updating lock|git add|dvc push|WARNING", log)


def test_a_manifest_gives_each_results_provenance(table1):
    manifest = table1.json("artifacts/eval_bcr/mine/manifest.json")
    (entry,) = manifest["cache"].values()
    assert list(manifest["models"].values()) == [entry["identity"]["weights"]]
    assert (entry["identity"]["engine"], entry["identity"]["dtype"]) == ("LocalEngine", "float32")
    assert "torch" in manifest["packages"] and "cores" in manifest["hardware"] and manifest["seconds"] > 0
    assert table1.json("artifacts/train_bcr/mine/manifest.json")["params"][f"{RUN}.seed"] == 42
    assert list(table1.json("artifacts/data/mine/manifest.json")["data"]["files"]) == [
        "data/train.csv",
        "data/other.csv",
    ]


def test_a_second_call_and_a_batch_size_run_nothing_and_a_report_edit_runs_no_model(finished):
    finished.edit("resources", batch_size=3)
    assert finished.make("table1") == set()
    finished.append("ctrlcot/report/table.py", "X = 1\n")
    assert finished.repro("table1") == {"table1"}


def test_a_comment_costs_no_generation_or_training(finished):
    for module in ("engines/decoder.py", "training/lora.py"):
        finished.append(f"ctrlcot/{module}", "# A comment.\n")
    assert at("mine", "hra train_mcg") <= finished.repro("train_mcg@mine")
    assert finished.work("hra")["rows_generated"] == finished.work("train_mcg")["tokens_trained"] == 0


def test_a_new_ratio_reruns_neither_hra_nor_a_baseline(finished):
    finished.edit(RUN, ratios=[0.7, 0.9, 1.0])
    ran = finished.make("table1")
    assert at("mine", "prune train_mcg dag pool") <= ran
    assert ran <= at("mine", "prune train_mcg dag pool train_bcr eval_bcr bfr_data train_bfr eval_bfr grade") | {
        "table1"
    }


def test_a_new_backbone_reruns_nothing_of_the_old_one_even_side_by_side(finished, taught, tmp_path):
    other = str(shutil.copytree(taught, tmp_path / "other"))
    run = finished.params()["experiment"]["runs"]["mine"]
    finished.edit("experiment.runs", other=run | {"backbone": {"model": other, "watch": other}})
    before = finished.json("metrics/table1.json")
    ran = finished.make("-j2", "train") | finished.make("table1")
    assert {name for name in ran if "@other" not in name} == {"table1"}
    assert finished.json("metrics/table1.json") == {"mine": before["mine"], "other": before["mine"]}
    finished.run("git", "checkout", "params.yaml")
    finished.repro("table1")
    assert finished.json("metrics/table1.json") == before
    assert "other" not in finished.run("dvc", "metrics", "show")


def test_a_new_budget_generates_just_its_rows_and_the_diff_shows_just_its_figures(finished):
    finished.edit(f"{RUN}.budgets", Mid=19)
    assert finished.repro("table1") == at("mine", "eval_bcr grade") | {"table1"}
    sizes = [len(read_jsonl(finished / f"artifacts/data/mine/{part}.jsonl")) for part in ("test", "validation")]
    assert finished.work("eval_bcr")["rows_generated"] == sum(sizes)
    finished.commit()
    ((file, changes),) = finished.dvc_json("metrics", "diff", "HEAD~", "HEAD").items()
    assert file == "metrics/rows/mine/CtrlCoT Mid.json"
    assert changes["tokens"]["new"] == finished.json("metrics/table1.json")["mine"]["CtrlCoT"]["Mid"]["tokens"]
    shown = finished.run("dvc", "metrics", "show")
    assert "failed to load" not in shown + finished.run("dvc", "metrics", "diff", "HEAD~")
    assert "CtrlCoT Mid" in shown and max(map(len, shown.splitlines())) < 120


def test_new_problems_or_weights_are_noticed(finished, taught, tmp_path):
    model = shutil.copytree(taught, tmp_path / "model")
    finished.edit(f"{RUN}.backbone", model=str(model), watch=str(model))
    finished.repro("backbone@mine")
    pinned = finished.json("artifacts/backbone/mine/model.json")
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    finished.append("data/train.csv", "What is 3 + 4?,7\n")
    assert finished.repro("data@mine", "backbone@mine") == at("mine", "data backbone")
    assert finished.json("artifacts/backbone/mine/model.json") != pinned
    assert "trained on another backbone" in finished.ctrlcot("solve", "Hi", "--run", "mine", fails=True)


def test_a_filter_that_keeps_nothing_costs_only_its_own_rows(finished, table1):
    finished.edit(RUN, hra_cap=2)
    output = finished.run("make", "table1")
    assert re.search(r"In mine, CtrlCoT has no row. HRA's answer filter kept 0 of .*raise hra\\_cap", output)
    scores, before = finished.json("metrics/table1.json")["mine"], table1.json("metrics/table1.json")["mine"]
    assert scores == {method: cells for method, cells in before.items() if method not in ("CtrlCoT", "BFR")}
    assert "HRA's answer filter kept 0" in finished.ctrlcot("export", "mine", "out", fails=True)
    for study in ("seeds", "sweeps", "transfer", "controls"):
        finished.edit(f"experiment.{study}", runs=[])
    finished.run("make", "all")
    assert "w/o DAG has no row" in (finished / "report/index.html").read_text()


def test_make_train_builds_the_reasoners_alone_and_one_without_samples_does_not_hold_up_the_other(new, table1):
    shutil.copytree(table1 / ".cache/ctrlcot", new / ".cache/ctrlcot")
    new.append("ctrlcot/methods/paper/bfr.py", "usable = lambda traces: []\n")
    ran = {name.partition("@")[0] for name in new.make("train")}
    assert "train_bcr" in ran and not ran & {"original", "own_traces", "answer", "train", "eval_bcr"}
    new.ctrlcot("export", "mine", "out", "--budgeted")
    assert "has not been tested" in (new / "out/README.md").read_text()
    assert "BFR's answer filter kept 0" in new.ctrlcot("solve", "Hi", "--run", "mine", fails=True)
    losses = [float(row.split(",")[1]) for row in (new / "metrics/loss/mine/train_bcr.csv").read_text().split()[1:]]
    assert len(losses) == 2 * math.ceil(new.work("train_bcr")["samples"] / 2) and min(losses) > 0
