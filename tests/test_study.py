"""The scripts of the GSM8K study, and its committed outputs."""

import json
from importlib import import_module

import pytest

from ctrlcot import Reasoner, task
from ctrlcot.store import records
from ctrlcot.store.records import Trace
from tests.conftest import ROOT, read_jsonl, write_jsonl

STUDY = ROOT / "results/gsm8k-olmo"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(STUDY)
    return import_module


@pytest.fixture
def with_data(script, real_data, monkeypatch):
    monkeypatch.setenv("CTRLCOT_DATA_DIR", str(real_data))
    return script


@pytest.mark.parametrize(("folder", "indices"), [("validation", range(600, 800)), ("outputs", range(500))])
def test_outputs_are_kept_without_questions_and_never_from_the_rows_that_are_held_back(folder, indices):
    files = sorted(STUDY.glob(f"{folder}/*.jsonl"))
    assert files
    for file in files:
        rows = read_jsonl(file)
        assert [row["index"] for row in rows] == list(indices)
        assert {key for row in rows for key in row} == {"index", "method", "asked", "output", "stop", "answer_format"}


def test_an_index_is_the_row_of_the_data_sets_file(with_data, real_data):
    rows = (real_data / "gsm8k/test.jsonl").read_text().splitlines()
    traces = with_data("study").load(STUDY / "validation/original.jsonl", "validation")
    assert [trace.question for trace in traces] == [json.loads(row)["question"].strip() for row in rows[600:800]]


@pytest.mark.parametrize("part", ["validation", "test"])
def test_the_committed_table_follows_from_the_committed_outputs(with_data, part, tmp_path):
    assert with_data("table").report(part, tmp_path) == (with_data("study").folder(part) / "table.md").read_text()


def test_the_committed_adapter_is_small_and_opens_with_or_without_a_budget():
    assert sum(file.stat().st_size for file in (STUDY / "adapter").iterdir()) < 13e6
    reasoner = Reasoner.load(STUDY / "adapter")
    assert reasoner._adapters == dict.fromkeys(["bcr", "bfr"], STUDY / "adapter")
    assert reasoner._calibration.prompt("Q", 48) == task.only_equations("Q")


def test_a_project_is_given_the_kept_outputs_in_the_order_of_its_problems(with_data, tmp_path):
    resume, study = with_data("resume"), with_data("study")
    assert (STUDY / "train/original.jsonl").exists()
    resume.resume(tmp_path)
    for part, file in resume.FILES.items():
        traces = records.load(tmp_path / "artifacts" / file, Trace)
        assert [trace.question for trace in traces] == [problem.question for problem in study.problems()[part]]
        assert 0.6 < sum(trace.usable for trace in traces) / len(traces) < 1


def test_a_file_that_lacks_a_problem_is_refused(with_data, tmp_path):
    short = write_jsonl(tmp_path / "short.jsonl", read_jsonl(STUDY / "validation/original.jsonl")[1:])
    with pytest.raises(SystemExit, match="exactly the 200 validation problems"):
        with_data("study").load(short, "validation")


def test_the_pipelines_rows_are_collected_once_with_what_was_asked(script, tmp_path):
    def row(method, variant, budget=None, output="Answer: 7"):
        return Trace("test-3", "How many?", "7", None, method, variant, output, 0, 3, "end", budget)

    rows = {
        "answer/gsm8k-olmo/tokenskip": [row("TokenSkip", "High")],
        "eval_bcr/gsm8k-olmo": [row("CtrlCoT", "High", 100), row("CtrlCoT", "Low", 140)],
        "eval_bfr/gsm8k-olmo": [row("BFR", "-")],
        "eval_bfr/demo": [row("Other", "-")],
    }
    for folder, traces in rows.items():
        records.save(tmp_path / "artifacts" / folder / "traces.jsonl", traces, Trace)
    collect, into = script("collect").collect, tmp_path / "outputs"
    names = collect(tmp_path, into)
    assert {name: read_jsonl(into / f"{name}.jsonl")[0]["asked"] for name in names} == {
        "tokenskip-0.5": 0.5, "ctrlcot-100": 100, "ctrlcot-140": 140, "bfr": None,
    }  # fmt: skip
    records.save(tmp_path / "artifacts/eval_bfr/gsm8k-olmo/traces.jsonl", [row("BFR", "-", output="8")], Trace)
    assert collect(tmp_path, into) == [] and read_jsonl(into / "bfr.jsonl")[0]["output"] == "Answer: 7"
