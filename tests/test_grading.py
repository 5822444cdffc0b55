import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.console import UserError
from ctrlcot.grading import grader, symbolic
from ctrlcot.grading.extract import boxes, extract_answer
from ctrlcot.grading.grader import grade
from tests.conftest import ROOT, read_jsonl

MORE_CASES = [
    ("10", r"\boxed{10\%}", True),
    (r"\frac{1}{10}", r"\boxed{10\%}", True),
    (r"10\%", r"\boxed{0.1}", True),
    (r"10\%", r"\boxed{0.1\%}", False),
    ("101_2", r"\boxed{101_3}", False),
    (r"\frac13", r"\boxed{0.333333}", True),
    (r"\frac13", r"\boxed{0.33}", False),
    ("0", r"\boxed{10^{-20}}", False),
    ("0", r"\boxed{\sqrt{2}^2-2}", True),
    (r"(2^{-99}, 1)", r"\boxed{(2^{-98}, 1)}", False),
    ("1, 2", r"The roots are $\boxed{2}$ and $\boxed{1}$.", True),
    ("1", r"It is $\boxed{2}$ or $\boxed{1}$.", False),
    ("3", r"\boxed{3} so the answer is \boxed{", True),
    ("3", r"so 3. Put it in \boxed{}", True),
    ("-4", "the change is -4.", True),
    ("4", "we have 10-4", True),
    ("1200", "that is $1,200.", True),
    ("27.0", r"\boxed{\$27}", True),
    ("5", r"<think>maybe \boxed{4}</think> It is 5.", True),
    ("5", r"<think>so \boxed{5}</think> Done.", True),
    ("B", r"\boxed{\text{(B)}}", True),
    ("B", "Of the 4 options, the answer is B. Paris", True),
    ("B", r"\boxed{C}", False),
    ("A", "The answer is a hard one", False),
    ("A", r"\boxed{(A) or (B)}", False),
    ("New York", r"\boxed{\text{new york}}", True),
    ("New York", "Answer: New York.", True),
    ("listen", r"\boxed{silent}", False),
    ("no", r"\boxed{on}", False),
    ("ab", r"\boxed{b a}", True),
]


def test_known_cases_get_their_verdicts(monkeypatch):
    """The cases in grading_cases.jsonl, like those above, are model-labelled."""
    monkeypatch.setattr(grader, "TIMEOUT_SECONDS", 3.0)
    cases = [tuple(row.values()) for row in read_jsonl(ROOT / "tests/grading_cases.jsonl")] + MORE_CASES
    verdicts = grade([gold for gold, _, _ in cases], [output for _, output, _ in cases])
    assert [case for case, verdict in zip(cases, verdicts, strict=True) if verdict.correct != case[2]] == []


def test_agrees_with_the_published_labels_of_real_traces(real_data):
    files = sorted((real_data / "traces").glob("*qwen2.5*.jsonl"))  # The thinking models' traces have no labels.
    assert len(files) == 5
    for file in files:
        rows = read_jsonl(file)
        verdicts = grade([row["gold"] for row in rows], [row["output"] for row in rows])
        differences = sum(v.correct != row["published_correct"] for v, row in zip(verdicts, rows, strict=True))
        print(f"{file.name}: {differences} of {len(rows)} differ")
        assert differences < 0.04 * len(rows), file.name


def test_a_pathological_answer_is_counted_as_a_time_out_even_from_a_thread(monkeypatch):
    monkeypatch.setattr(grader, "TIMEOUT_SECONDS", 2.0)
    verdicts = []
    outputs = [r"\boxed{9^{9^{9^{9}}}}", r"\boxed{\frac{2}{2}}"]
    thread = threading.Thread(target=lambda: verdicts.extend(grade(["1", "1"], outputs)))
    thread.start()
    thread.join()
    assert verdicts == [(False, True), (True, False)]


def test_output_is_never_run_as_code(tmp_path):
    canary = tmp_path / "ran"
    code = f"__import__('pathlib').Path('{canary}').touch()"
    outputs = [code, rf"\boxed{{{code}}}", rf"\boxed{{\text{{{code}}}}}", rf"\boxed{{\{{1, {code}\}}}}"]
    assert not any(verdict.correct for verdict in grade([r"\frac12"] * 4, outputs))
    assert not canary.exists()


def test_a_broken_latex_parser_stops_the_grader(monkeypatch):
    monkeypatch.setattr(symbolic, "_parse", lambda answer: [answer])
    grader.self_check.cache_clear()
    with pytest.raises(UserError, match="self-check"):
        grade([r"\frac12"], [r"\boxed{0.5}"])


@pytest.mark.parametrize("unit", ["{", "}", r"\boxed{", r"\boxed{1},", "1,", "answer is ", " ", "\\", r"\text{"])
def test_a_megabyte_of_repetition_is_read_without_recursion_or_backtracking(unit):
    text = unit * (1_000_000 // len(unit)) + r" then \boxed{42}"
    assert extract_answer(text) == extract_answer(text, numeric=False) == "42"


latex = st.lists(st.sampled_from([*"{}\\$ ,.-1x\n", r"\boxed", r"\boxed{", r"\frac", "</think>"])).map("".join)


@given(latex | st.text())
def test_every_box_found_is_a_piece_of_the_text(text):
    for start, end, content in boxes(text):
        assert content and content in text[start:end]


@given(latex, st.integers())
def test_a_final_box_wins_whatever_comes_before(text, number):
    assert extract_answer(f"{text} So: \\boxed{{{number}}}") == str(number)
