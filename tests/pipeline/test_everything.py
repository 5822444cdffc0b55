"""`make all` on a tiny model."""

import csv
import shutil
import subprocess

import pytest

from ctrlcot import Reasoner
from ctrlcot.commands.export import export_run
from tests.conftest import ROOT, read_jsonl
from tests.pipeline.project import Project

pytestmark = pytest.mark.xdist_group("everything")


def test_each_table_has_its_own_rows(everything):
    def cells(name, run="mine"):
        return {(m, s) for m, own in everything.json(f"metrics/{name}.json")[run].items() for s in own}

    assert cells("table2") == {("w/o DAG", "High"), ("CtrlCoT", "High")}
    assert ("CtrlCoT", "Low-") in cells("table7") and ("TokenSkip", "High+") in cells("table8")
    assert ("BFR", "-") in cells("transfer_table", "mine on other")
    assert everything.json("metrics/seeds_table.json")["mine"]["CtrlCoT"]["High"]["seeds"] == 2
    assert list(everything.json("metrics/table3.json")["mine"]) == ["Detailed", "Standard", "Concise", "Ultra-Concise"]
    samples = {row["Adapter"]: int(row["Samples"]) for row in csv.DictReader((everything / "report/table6.csv").open())}
    assert samples["BCR"] == len(read_jsonl(everything / "artifacts/pool/mine/examples.jsonl"))
    assert (everything / "metrics/diagnostics.md").read_text().count("## ") == 4


def test_studies_change_one_thing_and_reuse_the_rest(everything):
    def adapters(out):
        return {entry for entry in everything.json(f"artifacts/{out}/manifest.json")["cache"] if "adapters" in entry}

    assert len(adapters("ablations/mine/dag")) == 1  # It has no generator.
    outs = ("train_mcg/mine", "train_bcr/mine", "train/mine/tokenskip", "train/mine/plus")
    main = {entry for out in outs for entry in adapters(out)}
    assert len(adapters("seeds/mine/7")) == 5 and not adapters("seeds/mine/7") & main
    assert not adapters("mild/mine") and len(adapters("strong/mine")) == 1
    assert everything.work("mild")["rows_reused"] > 0


def test_the_graph_shows_every_study_and_no_stage_is_empty(everything):
    graph = everything.run("dvc", "dag", "--dot")
    assert all(f'"{stage}"' in graph for stage in ["ablations@mine-dag", "seeds@mine-7", "controls@mine-hra-alone"])
    studies = [
        *everything.root.glob("artifacts/*/mine/*/missing.json"),
        *everything.root.glob("artifacts/*/mine/missing.json"),
    ]
    assert len(studies) > 18 and all(read_jsonl(file.with_name("traces.jsonl")) for file in studies)


def test_ctrlcot_plus_and_the_controls_get_rows_and_keep_their_limits(everything, table1):
    scores = everything.json("metrics/plus_table.json")["mine"]
    main = table1.json("metrics/table1.json")["mine"]
    assert {method: scores.pop(method) for method in main} == main
    assert set(scores) == {
        "HRA alone", "SFT on references", "TokenSkip, BCR's samples", "Original, hard limit", "Chain of Draft",
    }  # fmt: skip
    for cells in (main["ctrlcot-plus"], scores["Original, hard limit"]):
        assert all(cell["longest"] <= cell["budget"] for cell in cells.values())
        assert cells["High"]["budget"] == 5 and cells["High"]["limited"] > 0
    matched = everything.json("artifacts/controls/mine/tokenskip-matched/manifest.json")
    assert matched["work"]["samples"] == everything.work("train_bcr")["samples"]


def test_solve_and_an_export_give_ctrlcot_pluss_own_outputs(everything, tmp_path, monkeypatch):
    traces = read_jsonl(everything / "artifacts/answer/mine/plus/traces.jsonl")
    traces = [trace for trace in traces if (trace["method"], trace["variant"]) == ("ctrlcot-plus", "High")]
    monkeypatch.chdir(everything.root)
    export_run("mine", tmp_path / "out", "plus", merge=False)
    for reasoner in (Reasoner.load(run="mine", plus=True), Reasoner.load(tmp_path / "out")):
        solutions = reasoner.solve([trace["question"] for trace in traces], 5, 64)
        assert [solution.output for solution in solutions] == [trace["output"] for trace in traces]
        assert reasoner.solve(["Cy has 2 pens"], None, 64) == reasoner.solve(["Cy has 2 pens"], 999, 64, False)
    card = (tmp_path / "out/README.md").read_text()
    assert "The budget is optional" in card and "This model, under the hard limit" in card


def test_only_ctrlcot_plus_has_the_short_answer_line(everything):
    for study in ("grade/mine", "seeds/mine/7", "mild/mine", "transfer/mine/other"):
        traces = read_jsonl(everything / f"artifacts/{study}/traces.jsonl")
        short = {trace["method"] for trace in traces if trace["answer_format"] == "Answer: {answer}"}
        assert short == {"ctrlcot-plus", "ctrlcot-plus (no limit)"}
        closed = [trace for trace in traces if (trace["method"], trace["stop"]) == ("ctrlcot-plus", "limit")]
        assert all("\n\nAnswer: " in trace["output"] for trace in closed) and (closed or study != "grade/mine")


def test_ctrlcot_plus_is_weighed_for_the_recommendation_and_joins_the_studies(everything):
    tried = read_jsonl(everything / "artifacts/grade/mine/validation.jsonl")
    wanted = {row["id"] for row in read_jsonl(everything / "artifacts/data/mine/validation.jsonl")}
    assert {trace["id"] for trace in tried if trace["method"] == "ctrlcot-plus"} == wanted
    assert "Low-" in everything.json("metrics/table7.json")["mine"]["ctrlcot-plus"]
    assert "ctrlcot-plus" in everything.json("metrics/transfer_table.json")["mine on other"]


def test_ctrlcot_plus_trains_without_the_papers_stages(finished):
    taught = finished.work("train", "mine/plus")
    finished.edit("experiment.runs.mine", options={"plus_recipe": {"epochs": 1}}, hra_cap=63)
    assert "options has changed" in finished.run("ctrlcot", "export", "mine", "out", "--plus", fails=True)
    ran = finished.make("train_plus")
    assert finished.work("train", "mine/plus")["training_tokens"] != taught["training_tokens"]
    assert "train@mine-plus" in ran and not {name for name in ran if not name.endswith("-plus")}
    finished.edit("experiment.methods", trained=["tokenskip"])
    assert "once `experiment.methods` lists it" in finished.run("make", "train_plus", fails=True)


def test_a_released_project_is_carried_over_with_its_settings_and_reasoners(everything, tmp_path):
    released = subprocess.run(["git", "archive", "55b5d73"], cwd=ROOT, capture_output=True)
    if released.returncode:
        pytest.skip("this checkout lacks the history of the released commit")
    old = Project(tmp_path)
    subprocess.run(["tar", "x", "-C", tmp_path], input=released.stdout, check=True)
    old.run("git", "init", "-q")
    old.append(".dvc/config", "['remote \"ours\"']\n    url = /somewhere\n")
    old.append(".gitignore", "/secret\n")
    params = (old / "params.yaml").read_text().replace("more_seeds: []", "more_seeds: [3]")
    (old / "params.yaml").write_text(params.replace("experiment: *experiment-demo", "experiment: *experiment-study"))
    for stage in ("backbone", "train_bcr", "train_bfr"):
        shutil.copytree(everything / f"artifacts/{stage}", old / f"artifacts/{stage}")
    for step in ("train_bcr", "eval_bcr"):
        shutil.copytree(everything / "artifacts/train/mine/plus", old / f"artifacts/plus/mine/plus/{step}")

    assert "run `ctrlcot upgrade`" in old.run("ctrlcot", "check", fails=True)
    old.run("ctrlcot", "upgrade")
    experiment = old.params()["experiment"]
    assert experiment["seeds"] == {"runs": ["study"], "each": [3]} and experiment["runs"]["study"]["cap"] == 256
    assert experiment["controls"]["each"][0] == "original-limited" and "plus" in experiment["methods"]["trained"]
    assert "seeds@study-3" in old.run("dvc", "stage", "list") and "/somewhere" in old.run("dvc", "remote", "list")
    assert "/secret" in (old / ".gitignore").read_text() and (old / "before-upgrade/stages/hra.py").exists()
    assert "up to date" in old.run("ctrlcot", "upgrade") and old.ctrlcot("check") == ""
    for plus in (False, True):
        ours, theirs = (Reasoner.load(run="mine", plus=plus, project=each.root) for each in (old, everything))
        assert ours.solve(["Ann has 1 pens"], 9, 20) == theirs.solve(["Ann has 1 pens"], 9, 20)


def test_figures_come_as_images_and_as_dvc_plots(everything, tmp_path):
    figures = {file.stem for file in (everything / "report/figures").glob("*.png")}
    assert figures == {"figure1", "figure5a", "figure5b", "figure5c", "figure6", "figure7"}
    plots = everything.dvc_json("plots", "show", "--out", str(tmp_path))["data"]
    assert len(plots) == 10 and all(plot["content"]["data"]["values"] for (plot,) in plots.values())
    page = (everything / "report/index.html").read_text()
    assert page.count("<img") == 7 and "Provenance" in page and "Table 2" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles(everything, tmp_path):
    tables = "".join(file.read_text() for name in ("metrics", "report") for file in (everything / name).glob("*.tex"))
    source = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}" + tables + r"\end{document}"
    (tmp_path / "all.tex").write_text(source)
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, input="", capture_output=True, text=True
    )
    assert tables.count("toprule") > 10 and result.returncode == 0, result.stdout
