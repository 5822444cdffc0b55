"""The commands and the API, outside a project."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import ctrlcot
from ctrlcot.commands.cli import main
from tests import tiny
from tests.conftest import read_jsonl, write_jsonl


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else result.stdout

    return run


def test_help_and_grading_load_no_heavy_library(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [{"gold": 1, "output": "1"}])
    for arguments, unwanted in [(["--help"], "pydantic"), (["grade", "in.jsonl", "-o", "out.jsonl"], "torch")]:
        python = [sys.executable, "-X", "importtime", "-m", "ctrlcot"]
        imported = subprocess.run(
            [*python, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr
        assert " click\n" in imported and f" {unwanted}\n" not in imported


def test_grade_adds_its_verdict_and_keeps_every_field(command, tmp_path):
    rows = [{"id": 1, "gold": 0.5, "output": r"\boxed{\frac12}"}, {"Gold": "3", "Output": "4", "Correct": "old"}]
    command("grade", write_jsonl(tmp_path / "in.jsonl", rows), "-o", "in.jsonl")
    assert read_jsonl("in.jsonl") == [
        rows[0] | {"correct": True, "timed_out": False},
        {"Gold": "3", "Output": "4", "correct": False, "timed_out": False},
    ]
    assert ctrlcot.grade(["0.5", "3"], [r"\boxed{\frac12}", "4"]) == [True, False]


def test_a_bad_row_leaves_the_old_result_alone(command, tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [{"gold": 1, "output": "1"}, {"gold": 2}])
    (tmp_path / "out.jsonl").write_text("old")
    assert "in.jsonl, line 2: no value for `output`" in command("grade", "in.jsonl", "-o", "out.jsonl", fails=True)
    assert (tmp_path / "out.jsonl").read_text() == "old"


def test_prune_writes_a_row_for_each_ratio_and_spares_the_answer_line(command, tiny_pruner, tmp_path):
    line = "\n\nThe final answer is: $\\boxed{7}$"
    outputs = [" ".join(tiny.STEPS) + line, ""]
    write_jsonl(tmp_path / "in.jsonl", [{"output": output} for output in outputs])
    command("prune", "in.jsonl", "--ratio", 0.5, "--ratio", 1, "--pruner", tiny_pruner.name, "-o", "out.jsonl")
    rows = read_jsonl("out.jsonl")
    assert [(row["output"], row["ratio"]) for row in rows] == [(text, r) for text in outputs for r in (0.5, 1)]
    assert rows[0]["pruned"].endswith(line) and len(line) < len(rows[0]["pruned"]) < len(outputs[0])
    assert [row["pruned"] for row in rows[1:]] == [outputs[0], "", ""]


def test_solve_and_recover_work_on_any_model(command, taught, tmp_path):
    question = tiny.problems()[0].question
    assert command("solve", question, "--model", taught).endswith("So the sum is 7.\n")
    (cut,) = ctrlcot.Reasoner.load(taught).solve([question], max_new_tokens=3)
    assert (cut.tokens, cut.stop) == (3, "cap")
    (limited,) = ctrlcot.Reasoner.load(taught).solve([question], budget=3)
    assert (limited.tokens, limited.stop) == (3, "limit") and limited.output.startswith(
        f"{cut.output}\n\nThe final answer"
    )
    write_jsonl(tmp_path / "in.jsonl", [{"question": question, "pruned": f"sum {n}"} for n in (7, 8)])
    command("recover", "in.jsonl", "--model", taught, "-o", "out.jsonl")
    assert [row["answer_survives"] for row in read_jsonl("out.jsonl")] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve Hi", "give either a run"),
        ("solve --model MODEL", "give either a question or --file"),
        ("solve Hi --model MODEL --budget 5 --no-limit", "not trained to follow a budget"),
        ("solve Hi --run demo", "run `make train`"),
        ("prune in.jsonl --ratio 1.5 -o out.jsonl", "1.5 is not in the range"),
        ("grade none.jsonl -o out.jsonl", "no such file"),
        ("plan", "there is no params.yaml here"),
        ("init new --model MODEL --train none.csv", "no such file"),
    ],
)
def test_misuse_is_explained_and_writes_nothing(command, taught, tmp_path, arguments, message):
    assert message in command(*arguments.replace("MODEL", str(taught)).split(), fails=True)
    assert not list(tmp_path.iterdir())


def test_the_api_refuses_a_string_for_a_list_and_lists_of_unequal_length():
    with pytest.raises(ctrlcot.UserError, match="list of strings"):
        ctrlcot.grade("12", "12")
    with pytest.raises(ctrlcot.UserError, match="2 golds and 1 outputs"):
        ctrlcot.grade(["1", "2"], ["1"])


def test_score_counts_and_truncates_with_a_tokenizer(command, backbone, tmp_path):
    chat, long = backbone("qwen2"), " ".join(tiny.STEPS) + " So 7"
    write_jsonl(tmp_path / "long.jsonl", [{"gold": 7, "output": long}])
    write_jsonl(tmp_path / "short.jsonl", [{"gold": 7, "output": "7"}, {"gold": 7, "output": "8"}])
    options = ["--tokenizer", chat.model.name, "--cap", 20, "--format", "json"]
    cells = json.loads(command("score", "long.jsonl", "short.jsonl", *options))
    figures = {name: (cell["accuracy"], cell["tokens"]) for name, cell in cells.items()}
    assert list(figures.values()) == [(100, chat.count(long)), (50, 1), (0, 10), (0, 12), (0, 14)]
    assert cells["short.jsonl"]["cr"] == round(1 / chat.count(long), 2)
    assert "give --tokenizer" in command("score", "long.jsonl", fails=True)


def test_score_reproduces_the_papers_original_and_truncation_rows(command, real_data):
    printed = command("score", real_data / "traces/math500_qwen2.5-7b.jsonl", "--cap", 1024, "--format", "json")
    original, *cut = json.loads(printed).values()
    assert round(original["tokens"], 1) == 573.6 and original["accuracy"] == pytest.approx(71.2, abs=2.5)
    assert [cell["tokens"] for cell in cut] == pytest.approx([437.8, 482.67, 518.06], abs=1.5)
