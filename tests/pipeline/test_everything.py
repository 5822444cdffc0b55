"""`make all` on a tiny model."""

import csv
import shutil
import subprocess

import pytest

from ctrlcot import Reasoner
from ctrlcot.tools.export import export_run
from tests.conftest import read_jsonl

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


def test_variants_change_one_thing_and_reuse_the_rest(everything):
    ablation, seed = everything / "artifacts/ablations/mine/no-dag", everything / "artifacts/seeds/mine/seed-7"
    assert {step.name for step in ablation.iterdir()} == {"prune", "pool", "train_bcr", "eval_bcr", "grade"}
    d_b = {problem["id"] for problem in read_jsonl(everything / "artifacts/data/mine/b.jsonl")}
    assert {trace["id"] for trace in read_jsonl(ablation / "prune/traces.jsonl")} <= d_b
    weights = "adapter/adapter_model.safetensors"
    assert (seed / "train_mcg" / weights).read_bytes() != (
        everything / f"artifacts/train_mcg/mine/{weights}"
    ).read_bytes()
    assert everything.json("artifacts/mild/mine/mild/baselines/manifest.json")["work"]["rows_generated"] == 0


def test_steps_in_processes_of_their_own_give_the_same_outputs(everything, tmp_path):
    project, traces = everything.copy(tmp_path / "project"), "artifacts/mild/mine/mild/grade/traces.jsonl"
    script = project / "stages/variants.py"
    script.write_text(script.read_text().replace("if hardware.gpus():", "if True:"))
    project.run("stages/harness/run", "mild", "mine", "--script", "variants")
    assert "--variant" in read_jsonl(project / ".cache/audit.jsonl")[-2]["command"]
    assert (project / traces).read_bytes() == (everything / traces).read_bytes()


def test_ctrlcot_plus_and_the_controls_get_rows_and_keep_their_limits(everything, table1):
    scores = everything.json("metrics/plus_table.json")["mine"]
    main = table1.json("metrics/table1.json")["mine"]
    assert {method: scores.pop(method) for method in main} == main
    assert set(scores) == {
        "ctrlcot-plus", "ctrlcot-plus (no limit)", "HRA alone", "SFT on references", "TokenSkip, BCR's samples",
        "Original, hard limit", "Chain of Draft",
    }  # fmt: skip
    for method in ("ctrlcot-plus", "Original, hard limit"):
        assert all(cell["longest"] <= cell["budget"] for cell in scores[method].values())
        assert scores[method]["High"]["budget"] == 5 and scores[method]["High"]["limited"] > 0
    matched = everything.json("artifacts/controls/mine/tokenskip-matched/train_tokenskip/manifest.json")
    assert matched["work"]["samples"] == everything.work("train_bcr")["samples"]


def test_solve_and_an_export_give_ctrlcot_pluss_own_outputs(everything, tmp_path, monkeypatch):
    traces = read_jsonl(everything / "artifacts/plus/mine/plus/grade/traces.jsonl")
    traces = [trace for trace in traces if (trace["method"], trace["variant"]) == ("ctrlcot-plus", "High")]
    monkeypatch.chdir(everything.root)
    export_run("mine", tmp_path / "out", "bcr", merge=False, plus=True)
    for reasoner in (Reasoner.load(run="mine", plus=True), Reasoner.load(tmp_path / "out")):
        solutions = reasoner.solve([trace["question"] for trace in traces], 5, 64)
        assert [solution.output for solution in solutions] == [trace["output"] for trace in traces]
    assert "exactly 4 lines" in (tmp_path / "out/README.md").read_text()


def test_ctrlcot_plus_counts_lines_down_and_is_calibrated_in_them(everything):
    plus = "artifacts/plus/mine/plus"
    examples = read_jsonl(everything / f"{plus}/pool/examples.jsonl")
    assert all("lines" in sample["prompt"]["tag"] and "\n[0]\n" in sample["target"] for sample in examples)
    assert everything.json(f"{plus}/eval_bcr/calibration.json")["unit"] == "lines"


def test_figures_come_as_images_and_as_dvc_plots(everything, tmp_path):
    figures = {file.stem for file in (everything / "report/figures").glob("*.png")}
    assert figures == {"figure1", "figure5a", "figure5b", "figure5c", "figure6", "figure7"}
    plots = everything.dvc_json("plots", "diff", "--out", str(tmp_path))["data"]
    assert len(plots) == 5 and all(plot["content"]["data"]["values"] for (plot,) in plots.values())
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
