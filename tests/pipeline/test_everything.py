"""`make all` on a tiny model."""

import csv
import json
import shutil
import subprocess

import pytest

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


def test_figures_come_as_images_and_as_dvc_plots(everything, tmp_path):
    figures = {file.stem for file in (everything / "report/figures").glob("*.png")}
    assert figures == {"figure1", "figure5a", "figure5b", "figure5c", "figure6", "figure7"}
    plots = json.loads(everything.run("dvc", "plots", "diff", "--json", "-q", "--out", str(tmp_path)))["data"]
    assert len(plots) == 5 and all(plot["content"]["data"]["values"] for (plot,) in plots.values())
    page = (everything / "report/index.html").read_text()
    assert page.count("<img") == 6 and "Provenance" in page and "Table 2" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles(everything, tmp_path):
    tables = "".join(file.read_text() for name in ("metrics", "report") for file in (everything / name).glob("*.tex"))
    source = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}" + tables + r"\end{document}"
    (tmp_path / "all.tex").write_text(source)
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, input="", capture_output=True, text=True
    )
    assert tables.count("toprule") > 10 and result.returncode == 0, result.stdout
