import re
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.grading import pool
from ctrlcot.grading.compare import Comparison
from ctrlcot.grading.extract import boxes, extract_answer
from ctrlcot.grading.grader import answered, grade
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
    ("-4", "we have 10-4", False),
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


def misgraded(cases):
    verdicts = grade([gold for gold, _, _ in cases], [output for _, output, _ in cases])
    return [case for case, verdict in zip(cases, verdicts, strict=True) if verdict.correct != case[2]]


def right(gold, output):
    return grade([gold], [output])[0].correct


def test_known_cases_get_their_verdicts(monkeypatch):
    """The cases in these files, like those above, are model-labelled."""
    monkeypatch.setattr(pool, "CPU_SECONDS", 2.0)
    rows = read_jsonl(ROOT / "tests/grading_cases.jsonl") + read_jsonl(ROOT / "tests/grading_kinds.jsonl")
    assert misgraded([(row["gold"], row["output"], row["equal"]) for row in rows] + MORE_CASES) == []


def test_each_kind_of_answer_is_graded_in_other_notations_too():
    lines = re.findall(r"(?m)^([-+]) (.*) ¦ (.*)", (ROOT / "tests/grading_variants.txt").read_text(encoding="utf-8"))
    cases = [
        (golds.split(" ‖ "), re.sub(r"\[\[(.*?)\]\](?!\])", r"\\boxed{\1}", output).replace("⏎", "\n"), sign == "+")
        for sign, golds, output in lines
    ]
    assert len(cases) > 500 and misgraded(cases) == []


@pytest.mark.parametrize(
    ("name", "most"),
    {
        "gsm8k_test_qwen2.5-7b_tokenskip0.5": 0,
        "gsm8k_test_qwen2.5-7b_tokenskip1.0": 2,
        "math500_qwen2.5-7b": 9,
        "math500_qwen2.5-7b_tokenskip0.5": 13,
        "math_train_qwen2.5-3b": 15,
        "thinking_math500_qwq-32b": 3,
        "thinking_math500_r1-distill-qwen-32b": 3,
        "thinking_math500_r1": 3,
    }.items(),
)
def test_agrees_with_the_published_labels_of_real_traces(real_data, name, most):
    rows = read_jsonl(real_data / f"traces/{name}.jsonl")
    differences = misgraded([(row["gold"], row["output"], row["published_correct"]) for row in rows])
    print(f"{name}: {len(differences)} of {len(rows)} differ")
    assert len(differences) <= most


def test_agrees_with_the_published_labels_of_hard_pairs(real_data):
    floors = {
        "hardverify-math": 254,
        "math-deepseekmath-script": 452,
        "odyssey-math": 252,
        "gsm8k-example-solutions": 120,
    }
    rows = read_jsonl(real_data / "grading/cases.jsonl")
    verdicts = grade(
        [row["gold"] for row in rows], [row["output"] or rf"\boxed{{{row['prediction']}}}" for row in rows]
    )
    agreed = Counter(row["source"] for row, v in zip(rows, verdicts, strict=True) if v.correct == row["equal"])
    print(dict(agreed))
    assert {source: agreed[source] for source, floor in floors.items() if agreed[source] < floor} == {}


def test_output_is_never_run_as_code(tmp_path):
    canary = tmp_path / "ran"
    code = f"__import__('pathlib').Path('{canary}').touch()"
    outputs = [code, rf"\boxed{{{code}}}", rf"\boxed{{\text{{{code}}}}}", rf"\boxed{{\{{1, {code}\}}}}"]
    assert not any(verdict.correct for verdict in grade([r"\frac12"] * 4, outputs))
    assert not canary.exists()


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


def test_the_answer_of_a_long_text_without_spaces_is_found():
    assert right("46", "先算出苹果的数量。" * 500 + "一共有46个。")


pieces = [
    *"{}()[]\\$ ,.:;-+/=<>%°²½√±^_!万十\n",
    " or ",
    " and ",
    r"\{",
    r"\}",
    r"\frac",
    r"\text{",
    r"\cup",
    " m",
    "x",
    "0",
]
junk = st.lists(st.sampled_from(pieces), max_size=12).map("".join)


@given(junk, junk, st.sampled_from(["{}", r"\boxed{{{}}}", "The answer is {}"]))
def test_junk_never_raises_and_never_matches_a_number_that_it_lacks(gold, text, form):
    output = form.format(text)
    assert answered(gold, output) in (True, False)
    assert Comparison(lambda *_: False)(gold, gold)
    assert Comparison(lambda *_: False)(gold, text) in (True, False)
    assert not any(Comparison(lambda *_: False)(gold, text) for gold in ("37", "3, 7", "(3, 7)", "x > 37"))


SENTENCES = [r"\boxed{{{}}}", "It comes to {}.", "**Answer:** {}\n\nSee step 2.", "答案是{}。", "<think>9</think>{}"]


@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from(["", ",", " ", r"\,", "{,}", "\N{NARROW NO-BREAK SPACE}"]),
    st.sampled_from("-−–"),
    st.sampled_from(["{}{}", "{}${}", "{}€{}", "{}{} kg", r"{}{}\text{{ cm}}^2", "{}{}°", "{}{}.00"]),
    st.sampled_from(SENTENCES),
)
def test_a_number_in_any_dress_matches_itself_and_no_part_of_itself(number, separator, minus, dress, sentence):
    output = sentence.format(dress.format(minus * (number < 0), f"{abs(number):,}".replace(",", separator)))
    for gold in {number, -number, number + 1, abs(number) % 1000, number // 1000, 2}:
        assert right(str(gold), output) == (gold == number)


@given(st.integers(1, 99), st.fractions(Fraction(1, 9), Fraction(8, 9), max_denominator=9), st.sampled_from(SENTENCES))
def test_a_mixed_number_is_a_sum(whole, part, sentence):
    for written in (f"{whole} {part}", rf"{whole}\frac{{{part.numerator}}}{{{part.denominator}}}"):
        output = sentence.format(written)
        assert right(str(whole + part), output)
        assert not right([str(whole * part), str(part), str(whole)], output)


@given(st.dates(), st.dates(), st.sampled_from(SENTENCES))
def test_a_date_matches_only_that_day(day, other, sentence):
    assert right(day.isoformat(), sentence.format(f"{day:%B} {day.day}, {day.year:04}"))
    assert right(day.isoformat(), sentence.format(other.isoformat())) == (day == other)
    assert not right(str(day.year - day.month - day.day), sentence.format(day.isoformat()))


@given(
    st.lists(st.integers(-99, 99), min_size=2, max_size=4).flatmap(lambda a: st.tuples(st.just(a), st.permutations(a)))
)
def test_order_counts_in_a_tuple_and_not_in_a_list(orders):
    gold, answer = (", ".join(map(str, order)) for order in orders)
    assert right(gold, rf"\boxed{{{answer}}}")
    assert right(f"({gold})", rf"\boxed{{({answer})}}") == (gold == answer)
