"""The commands and the API, outside a project."""

import json
import os
import re
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from click.testing import CliRunner
from scipy.stats import ttest_rel

import ctrlcot
from ctrlcot.commands.cli import main
from ctrlcot.commands.lengths import measure
from ctrlcot.config import Decoding, load_params
from ctrlcot.engines.base import Completion
from ctrlcot.engines.local import LocalEngine
from ctrlcot.pruning.pruner import Pruner
from tests import tiny
from tests.conftest import ROOT, read_jsonl, write_jsonl
from tests.test_files import CASES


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


@pytest.mark.parametrize("how", [[], ["--by-word"]])
def test_prune_keeps_the_thinking_tags_after_an_unclosed_formula(command, tiny_pruner, how):
    ratios = [word for tenth in range(1, 10) for word in ("--ratio", tenth / 10)]
    command("prune", CASES / "think_tag.jsonl", *ratios, *how, "--pruner", tiny_pruner.name, "-o", "out.jsonl")
    rows = read_jsonl("out.jsonl")
    assert [re.findall("</?think>", row["pruned"]) for row in rows] == [["<think>", "</think>"]] * 9
    assert len(rows[0]["pruned"]) < len(rows[0]["output"]) / 2


def test_grade_takes_an_options_text_and_does_not_subtract_a_date(command):
    command("grade", CASES / "option_text.jsonl", "-o", "out.jsonl")
    assert [row["correct"] for row in read_jsonl("out.jsonl")] == [True, True, False]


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
        ("grade in.jsonl --column body -o out.jsonl", "give ROLE=NAME"),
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


def test_score_pairs_rows_by_question_and_not_by_order(command, tmp_path):
    def rows(*outputs):
        return [
            {"question": f"Q{n}", "gold": 7, "output": text, "tokens": count, "total_tokens": count + 5, "stop": "end"}
            for n, (text, count) in enumerate(outputs)
        ]

    write_jsonl(tmp_path / "a.jsonl", rows(("7", 100), ("8", 200), ("8", 600)))
    after = rows(("7", 90), ("8", 180), ("8", 570))
    write_jsonl(tmp_path / "b.jsonl", after[::-1])
    arguments = ["score", "a.jsonl", "b.jsonl", "--against"]
    found = json.loads(command(*arguments, "a.jsonl", "--format", "json"))["b.jsonl"]["against"]["a.jsonl"]
    wanted = ttest_rel([90, 180, 570], [100, 200, 600]).confidence_interval()
    assert list(found["tokens"].values())[3:] == [-20, round(wanted.low, 2), round(wanted.high, 2)]
    assert list(found["accuracy"].values())[3:] == [0, 0, 0] and found["total_tokens"]["mean"] == 285
    assert re.search(r"All tokens +\| b.jsonl +\| +285.00 .* -20.00 ", command(*arguments, "a.jsonl"))

    assert "use `a.jsonl` or `b.jsonl`" in command(*arguments, "c.jsonl", fails=True)
    for own, message in [(after[1:], "only 2 problems in common"), (after * 2, "line 4: `b.jsonl` has this problem")]:
        write_jsonl(tmp_path / "b.jsonl", own)
        assert message in command(*arguments, "a.jsonl", fails=True)


def test_score_reproduces_the_papers_original_and_truncation_rows(command, real_data):
    printed = command("score", real_data / "traces/math500_qwen2.5-7b.jsonl", "--cap", 1024, "--format", "json")
    original, *cut = json.loads(printed).values()
    assert round(original["tokens"], 1) == 573.6 and original["accuracy"] == pytest.approx(71.2, abs=2.5)
    assert [cell["tokens"] for cell in cut] == pytest.approx([437.8, 482.67, 518.06], abs=1.5)


def test_each_output_in_a_list_is_graded_and_scored(command, tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [{"key": 7, "tries": ["7", "8"], "tokens": [10, 30]}])
    columns = ["--column", "answer=key", "--column", "output=tries"]
    command("grade", "in.jsonl", *columns, "-o", "out.jsonl")
    assert [(row["output"], row["correct"]) for row in read_jsonl("out.jsonl")] == [("7", True), ("8", False)]
    for file in ("in.jsonl", "out.jsonl"):
        (cell,) = json.loads(command("score", file, *columns, "--format", "json")).values()
        assert (cell["accuracy"], cell["tokens"]) == (50, 20)


def test_a_result_keeps_the_gold_answer_readable(command, taught, tmp_path):
    question = tiny.problems()[0].question
    write_jsonl(tmp_path / "alpaca.jsonl", [{"instruction": question, "output": "It makes \\boxed{7}"}])
    (tmp_path / "sheet.csv").write_text(f"question;answer\n{question};7,000\n")
    assert "decimal_comma" in command("solve", "--file", "sheet.csv", "--model", taught, "-o", "1.jsonl", fails=True)
    for given in (["alpaca.jsonl"], ["sheet.csv", "--column", "decimal_comma=answer"]):
        command("solve", "--file", *given, "--model", taught, "-o", "solved.jsonl")
        (cell,) = json.loads(command("score", "solved.jsonl", "--format", "json")).values()
        assert cell["accuracy"] == 100


def test_solve_writes_a_row_for_each_budget(command, taught, tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [{"question": p.question, "gold": 7} for p in tiny.problems()[:2]])
    command("solve", "--file", "in.jsonl", "--model", taught, "--budget", 3, "--budget", 5, "-o", "out.jsonl")
    assert [(row["budget"], row["tokens"]) for row in read_jsonl("out.jsonl")] == [(3, 3), (5, 5)] * 2
    assert list(json.loads(command("score", "out.jsonl", "--format", "json"))) == [
        "out.jsonl, budget 3",
        "out.jsonl, budget 5",
    ]


@pytest.mark.parametrize("arguments", ["solve --model none --file", "prune --ratio 1 --pruner none", "recover"])
def test_the_destination_is_checked_before_a_model_is_looked_for(command, tmp_path, arguments):
    text = write_jsonl(tmp_path / "in.jsonl", [{"question": "One?", "output": "1"}]).read_text()
    assert "cannot be written" in command(*arguments.split(), "in.jsonl", "-o", "in.jsonl/out.jsonl", fails=True)
    assert "--force" in command(*arguments.split(), "in.jsonl", "-o", "in.jsonl", fails=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]


def test_only_an_earlier_result_for_the_same_problems_is_replaced_unasked(command, tmp_path):
    for output in ("1", "2"):
        write_jsonl(tmp_path / "in.jsonl", [{"question": "One?", "gold": 1, "output": output}])
        command("grade", "in.jsonl", "-o", "out.jsonl")
    write_jsonl(tmp_path / "other.jsonl", [{"question": "Two?", "gold": 1, "output": "1"}])
    (tmp_path / "notes.jsonl").write_text("notes")
    for out in ("out.jsonl", "notes.jsonl", "in.jsonl"):
        assert "--force" in command("grade", "other.jsonl", "-o", out, fails=True)
    assert read_jsonl("out.jsonl")[0]["output"] == "2"
    command("grade", "other.jsonl", "-o", "out.jsonl", "--force")
    assert read_jsonl("out.jsonl")[0]["question"] == "Two?"


def counted(monkeypatch, owner, name, stop_after=None):
    """Collect what a generating method yields, and press Ctrl-C after so many results."""
    results, method = [], getattr(owner, name)

    def counting(self, items):
        for result in islice(method(self, items), stop_after):
            results.append(result)
            yield result
        if stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, counting)
    return results


KILLED_HALF_WAY = """
import itertools, os, signal
from ctrlcot.commands.cli import main
from ctrlcot.engines.local import LocalEngine

def generate(self, requests, whole=LocalEngine.generate):
    yield from itertools.islice(whole(self, requests), len(requests) // 2)
    os.kill(os.getpid(), signal.SIGKILL)

LocalEngine.generate = generate
main()
"""


def test_solve_does_only_the_rest_after_a_kill(command, taught, tmp_path, monkeypatch):
    write_jsonl(tmp_path / "in.jsonl", [{"question": problem.question} for problem in tiny.problems()[::6]])
    arguments = ["solve", "--file", "in.jsonl", "--model", taught, "-o"]
    python = [sys.executable, "-c", KILLED_HALF_WAY, *arguments, "out.jsonl"]
    assert subprocess.run(python, env=os.environ | {"PYTHONPATH": str(ROOT)}).returncode == -signal.SIGKILL
    computed = counted(monkeypatch, LocalEngine, "generate")
    command(*arguments, "out.jsonl")
    assert len(computed) == 4
    command(*arguments, "whole.jsonl")
    assert len(computed) == 12 and read_jsonl("out.jsonl") == read_jsonl("whole.jsonl")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.jsonl", "out.jsonl", "whole.jsonl"]


@pytest.mark.parametrize("change", ["model", "question", "cap"])
def test_a_resumed_solve_gives_no_stale_row(command, taught, backbone, tmp_path, monkeypatch, change):
    def solve(out, model=taught, question=0, cap=4, fails=False):
        write_jsonl(tmp_path / "in.jsonl", [{"question": tiny.problems()[question].question}])
        command("solve", "--file", "in.jsonl", "--model", model, "--max-new-tokens", cap, "-o", out, fails=fails)

    with monkeypatch.context() as patch:
        counted(patch, LocalEngine, "generate", stop_after=1)
        solve("out.jsonl", fails=True)
    computed = counted(monkeypatch, LocalEngine, "generate")
    for out in ("out.jsonl", "fresh.jsonl"):
        solve(out, **{change: {"model": backbone("qwen2").model.name, "question": 7, "cap": 6}[change]})
    assert len(computed) == 2 and read_jsonl("out.jsonl") == read_jsonl("fresh.jsonl")


def test_prune_does_only_the_rest_after_an_interruption(command, tiny_pruner, tmp_path, monkeypatch):
    write_jsonl(tmp_path / "in.jsonl", [{"output": step} for step in tiny.STEPS])
    arguments = ["prune", "in.jsonl", "--ratio", 0.5, "--pruner", tiny_pruner.name, "-o"]
    with monkeypatch.context() as patch:
        counted(patch, Pruner, "_score", stop_after=2)
        assert "Finished work is kept" in command(*arguments, "out.jsonl", fails=True)
    computed = counted(monkeypatch, Pruner, "_score")
    command(*arguments, "out.jsonl")
    assert len(computed) == 1
    command(*arguments, "whole.jsonl")
    assert read_jsonl("out.jsonl") == read_jsonl("whole.jsonl") and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("family", "longest", "cap"),
    [
        ("qwen2", Completion([5] * 20, True), 256),
        ("qwen2", Completion([5] * 300, True), 640),
        ("qwen2", Completion(list(range(600)), False), 2048),
        ("qwen3", Completion(list(range(600)), False), 8192),
        ("qwen2", Completion([5, 6, 7] * 200, False), 256),
    ],
)
def test_the_cap_follows_the_longest_output_that_is_no_loop(backbone, monkeypatch, family, longest, cap):
    outputs = [longest, *[Completion([5] * 20, True)] * 11]
    monkeypatch.setattr(LocalEngine, "generate", lambda _, requests: enumerate(outputs[: len(requests)]))
    lengths = measure(backbone(family), tiny.problems(), Decoding())
    assert (lengths.cap, lengths.budgets) == (cap, [5, 10, 15, 20, 30])


def test_a_model_that_never_stops_is_measured_up_to_a_limit_and_gets_a_large_cap(backbone, monkeypatch):
    def generate(_, requests):
        assert max(request.cap for request in requests) <= 1024
        return enumerate(Completion([5] * request.cap, False) for request in requests)

    monkeypatch.setattr(LocalEngine, "generate", generate)
    assert measure(backbone("qwen2"), tiny.problems(), Decoding()).cap == 2048


@pytest.mark.parametrize(
    ("gold", "options", "expected"),
    [
        ("\\frac{1}{2}", [], "Answer: {answer}"),
        ("red, because it is hot", [], None),
        ("7", ["--answer-format", "Total: {answer}"], None),
        ("7", ["--instruction", "Box the total."], None),
    ],
)
def test_init_gives_plus_the_short_answer_line_where_it_is_safe(command, taught, tmp_path, gold, options, expected):
    rows = [{"question": p.question, "answer": p.gold} for p in tiny.problems()]
    write_jsonl(tmp_path / "mine.jsonl", [*rows, {"question": "And this?", "answer": gold}])
    command("init", ".", "--model", taught, "--train", "mine.jsonl", "--cap", "64", *options)
    assert load_params().experiment.runs["mine"].options.get("plus_answer_format") == expected


def test_init_works_in_a_folder_of_data_files_and_leaves_them_alone(command, taught, tmp_path):
    file = write_jsonl(tmp_path / "mine.jsonl", [{"ask": p.question, "answer": p.gold} for p in tiny.problems()])
    before = (tmp_path.stat().st_ino, file.stat().st_ino, file.read_bytes())
    arguments = ["init", ".", "--model", taught, "--train", "mine.jsonl", "--column", "question=ask"]
    (tmp_path / "notes.md").touch()
    assert "holds notes.md" in command(*arguments, fails=True)
    (tmp_path / "notes.md").unlink()
    command(*arguments)
    assert (tmp_path.stat().st_ino, file.stat().st_ino, file.read_bytes()) == before
    run = load_params().experiment.runs["mine"]
    assert (run.cap, run.hra_cap) == (256, 512) and max(run.bfr_budgets) < 64
    assert Path(run.dataset.train.file).read_bytes() == before[2] and not list(tmp_path.glob(".init*"))
    assert "is not empty" in command(*arguments, fails=True)
