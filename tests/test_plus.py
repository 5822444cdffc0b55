"""The parts of ctrlcot-plus: tidy traces, the two forms, the hard limit, sound traces and formula-safe pruning."""

import random
import re
from dataclasses import asdict, replace
from fractions import Fraction
from itertools import product
from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot import task
from ctrlcot.config import Resources
from ctrlcot.engines.base import Setup
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.steps import false_steps
from ctrlcot.methods import original_limited, plus
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.tidy import tidied, workings
from ctrlcot.methods.kit.traces import Job, plain
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.pruning.formulas import cut_whole
from ctrlcot.pruning.words import NUMBER, words
from ctrlcot.store.records import Example, Trace
from ctrlcot.task import Problem
from tests.conftest import SMOL, read_jsonl

LINE = task.AnswerLine()
PROBLEM = Problem("p", "How many?", "58", "the reference")


def scripted(chat, script):
    setup = Setup(chat, None, "float32", Resources())

    class Engine:
        def generate(self, requests):
            for index, (prompt, cap, seed) in enumerate(requests):
                yield index, setup.finish(chat.target_ids(script(chat.decode(prompt), seed))[:cap])

    return Generator(setup, Engine())


def limited(chat, reply, limit, answer="\\frac{5}{8}}$ and more\nrambling"):
    generator = scripted(chat, lambda prompt, _: answer if prompt.endswith("\\boxed{") else reply)
    return write_within(generator, "", [Job(PROBLEM, "", task.plain("Q"), 500)], [limit])[0]


@pytest.mark.parametrize(
    ("reply", "may_think", "noted"), [("7", True, True), ("7", False, False), (task.target("Hm", "7"), True, False)]
)
def test_a_model_that_skips_its_thinking_is_pointed_out(backbone, capsys, reply, may_think, noted):
    generator = scripted(backbone("qwen3"), lambda *_: reply)
    generator.generate([task.Prompt(f"Q{n}", may_think=may_think) for n in range(3)], [99] * 3, "")
    assert ("skipped it in 3 of 3 outputs; try its own system prompt" in capsys.readouterr().err) == noted


def test_the_limit_closes_the_reasoning_between_words_and_takes_the_models_answer(backbone):
    chat, reply = backbone("qwen2"), task.target("So the sum is 123.45 pens", "7")
    whole = chat.count("So the sum is 123.45 pens")
    assert (limited(chat, reply, whole).output, limited(chat, reply, whole).stop) == (reply, "end")
    for extra in ("1", "123", "123.", "123.4"):
        cut = limited(chat, reply, chat.count(f"So the sum is {extra}"))
        assert (cut.output, cut.stop) == (task.target("So the sum is", "\\frac{5}{8}"), "limit")


@given(
    st.lists(st.sampled_from(["so ", "12", ".", "\n", "日", "<think>", LINE.mark, "}"]), max_size=40).map("".join),
    st.integers(1, 30),
    st.text(max_size=9) | st.lists(st.sampled_from([*"{}\\\n$7", " so ", LINE.mark])).map("".join),
)
def test_no_output_reasons_past_its_limit(backbone, reply, limit, answer):
    chat = backbone("qwen2")
    trace = limited(chat, reply, limit, answer)
    assert chat.count(trace.reasoning) == trace.tokens <= limit


@given(
    st.lists(st.sampled_from(["so ", "12", ".", "\n", "3 + 4 = 7 ", LINE.opening, "}$"]), max_size=90).map("".join),
    st.integers(1, 30),
)
def test_original_is_held_to_the_limit_as_any_model_is(backbone, reply, limit):
    generator = scripted(backbone("qwen2"), lambda prompt, _: "8}$" if prompt.endswith("\\boxed{") else reply)
    lab = SimpleNamespace(
        params=SimpleNamespace(cap=500, lengths={}), problems=lambda _: [PROBLEM], lengths=lambda _: {"High": limit},
        original=lambda: plain(generator, "Original", [PROBLEM], 500),
    )  # fmt: skip
    job = Job(PROBLEM, "High", task.plain(PROBLEM.question), 500, limit)
    assert original_limited.answer(lab, generator) == write_within(generator, original_limited.ROW, [job], [limit])


@pytest.mark.parametrize(
    "unit", [r"\frac{12}{35}", r"\[ x + 1 = 22 \]", "$a + b$", "12 + 30 = 42", "80 000", "किताबें", "книги", "ตลาด"]
)
def test_the_limit_never_falls_inside_a_word_or_a_formula(backbone, unit):
    chat = backbone("qwen2")
    limits = range(chat.count("So"), chat.count(f"So {unit}") + 1)
    heads = [task.reasoning(limited(chat, f"So {unit} follows" + " and on" * 30, limit).output) for limit in limits]
    assert heads == ["So"] * (len(limits) - 1) + [f"So {unit}"]


@pytest.mark.parametrize(("opening", "closing"), [(r"\[", r"\]"), ("$$", "$$"), (r"\text{", "}"), ("$", "$")])
def test_a_formula_that_ends_beyond_what_was_generated_is_not_cut_into(backbone, opening, closing):
    trace = limited(backbone("qwen2"), f"It costs $5 and {opening}{'1, ' * 60}2{closing}", 40)
    assert task.reasoning(trace.output) == "It costs $5 and"


LONG_ANSWERS = ["\\begin{pmatrix}\n1 & 2 \\\\\n3 & 4\n\\end{pmatrix}", ", ".join(map(str, range(40))), r"\boxed{5}"]


@pytest.mark.parametrize("answer", LONG_ANSWERS)
def test_a_long_answer_is_whole_whether_the_model_reaches_it_or_is_asked_for_it(backbone, answer):
    chat, reply = backbone("qwen2"), task.target("So the sum is", answer)
    limit = chat.count("So the sum is")
    reached, asked = limited(chat, reply, limit), limited(chat, "So the sum is large", limit, f"{answer}}}$\nmore")
    assert [(trace.output, trace.tokens) for trace in (reached, asked)] == [(reply, limit)] * 2
    assert (reached.stop, asked.stop) == ("end", "limit")


@pytest.mark.parametrize(
    "line",
    [
        r"well, 3 + 4 = 7, so $\boxed{7}$", r"$\boxed{6}$, but wait, one more makes $\boxed{7}$",
        r"$\boxed{16 - 9 = 7}$", r"$\boxed{\text{She has sixteen. Then she eats nine: 7}}$",
        r"$\boxed{\text{" + "and one more " * 12 + "}7}$", r"$\boxed{" + "7, " * 400,
        r"$\boxed{x + 1 = 8, so x = 7}$", r"$\boxed{\text{first we add three and four} 7}$",
        r"他有十六个。吃了九个还剩 $\boxed{7}$",
    ],
)  # fmt: skip
def test_reasoning_in_the_answer_line_is_counted_and_held_to_the_limit(backbone, line):
    chat, reply = backbone("qwen2"), f"So the sum is{LINE.mark} {line}"
    assert task.reasoning(reply) == reply
    trace = limited(chat, reply, chat.count("So the sum is"), "8}$")
    assert (trace.output, trace.stop) == (task.target("So the sum is", "8"), "limit")


def test_reasoning_in_the_box_that_the_limit_opens_is_dropped(backbone):
    chat = backbone("qwen2")
    written = ["6? No, she has 3 + 4 = 7}$", "16 - 9 = 7}$", "6$\nWait, it is \\boxed{7}", r"6, \frac{12}{"]
    outputs = [limited(chat, "So the sum is large", chat.count("So"), answer).output for answer in written]
    assert [output.removeprefix(f"So{LINE.opening}") for output in outputs] == [
        "6? No,}$", "}$", "6}$", "6,}$",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "line",
    [
        "42", r"John has $\boxed{5}$ apples left.", r"$\boxed{x^2 + 2 = y}$", r"$\boxed{x = 1, y = 2 + 3i}$",
        r"$\boxed", r"$\boxed{\text{B. New York, because it is larger}}$", r"$\boxed{34 \text{ sq. units}}$",
        r"$\boxed{7}$. I hope it is correct.",
    ],
)  # fmt: skip
def test_an_ordinary_answer_line_is_not_reasoning(line):
    assert task.reasoning(f"So{LINE.mark} {line}") == "So"


def test_published_traces_are_counted_up_to_their_one_line_answer(real_data):
    outputs = [row["output"] for file in (real_data / "traces").iterdir() for row in read_jsonl(file)]
    parts = [(output, *output.rpartition(LINE.mark)) for output in outputs]
    wanted = [head if mark and "\n" not in tail.strip() else output for output, head, mark, tail in parts]
    assert list(map(task.reasoning, outputs)) == wanted != outputs


def written(output):
    return Trace("p", "How many?", "58", None, "", "", output, 9, 9, "end", correct=True)


def forms(reasoning):
    traces = [written(task.target(reasoning, "58"))]
    return [*(texts := tidied(traces)), *workings(traces, texts)]


@pytest.mark.parametrize(
    ("reasoning", "tidy", "working"),
    [
        (
            "First, he has 25 * 2 = 50 pens.\nSo, in all he has 50 + 8 = 58 red pens. Thus, he has 58.",
            "He has 25*2=50 pens.\nIn all he has 50+8=58 red pens.", "25*2=50 pens\n50+8=58 red pens",
        ),
        ("It is $50.00 + $8.00 = $58.00, and no more.", "It is $50+$8=$58, and no more.", "$50+$8=$58"),
        ("Then, x = 58\n\nThus, x is \\boxed{58}.", "Then, x = 58", "x = 58"),
        ("It takes 29 / 1/2 = 58 days.", "It takes 29 / 1/2 = 58 days.", "29 / 1/2 = 58 days"),
        # In these the last equation does not give the answer, so what follows it is a step.
        ("It takes 115 / 2 = 57.5 days. So she needs 58.", "It takes 115/2=57.5 days. So she needs 58.", ""),
        ("50 + 8 = 58 cakes.\nEach has 1 * 1 = 1 plum. So 58.", "50+8=58 cakes.\nEach has 1*1=1 plum. So 58.", ""),
        ("From 3 - 5 pm. That is 58.", "From 3 - 5 pm. That is 58.", ""),
        ("He has 50 (old) + 8 (his wife's) = 58.", "He has 50 (old) + 8 (his wife's)=58.", ""),
    ],
)  # fmt: skip
def test_a_tidy_trace_keeps_every_step_and_its_working_the_equations(reasoning, tidy, working):
    assert forms(reasoning) == [tidy, working]


def test_a_thinking_models_forms_are_made_from_its_thinking():
    traces = [replace(written("It is 58."), thinking="Hmm.\n50 + 8 = 58")]
    assert workings(traces, tidied(traces)) == ["50+8=58"]


def test_tidying_changes_no_value():
    def value(text):  # A fraction with no spaces in it is one number, if there are spaces around it.
        grouped = re.sub(r"\d+(?:/\d+)+", r"(\g<0>)", text) if " / " in text else text
        return eval(re.sub(r"\d+", r"F(\g<0>)", grouped), {"F": Fraction})

    for signs in product([" + ", " - ", " * ", " / ", "/"], repeat=4):
        text = "11{}2{}3{}5{}7".format(*signs)
        tidy, _ = forms(f"{text} = 7")
        assert value(tidy.partition("=")[0]) == value(text)


def test_real_traces_keep_their_arithmetic_and_get_shorter(real_data):
    rows = read_jsonl(real_data / "gsm8k/train.jsonl")[:300]
    parts = [re.sub("<<.*?>>", "", row["answer"]).split("\n#### ") for row in rows]
    traces = [replace(written(task.target(text, gold)), gold=gold) for text, gold in parts]
    texts = tidied(traces)
    for trace, text in zip(traces, texts, strict=True):
        assert text.count("=") == trace.output.count("=") and len(text) <= len(trace.reasoning)
        assert len(false_steps(text)) <= len(false_steps(trace.reasoning))
    assert fmean(map(bool, workings(traces, texts))) > 0.8


def test_the_working_is_asked_for_under_the_median_length_if_any_was_learnt(backbone):
    chat = backbone("qwen2")
    whole = [Example("", task.plain("Q"), task.target("z" * length, "7")) for length in (90, 10, 40)]
    stored = asdict(plus.forms([*whole, Example("", task.only_equations("Q"), "z")], chat))
    asked = [Calibration.read(stored).prompt("Q", budget) for budget in (1, 39, 40, 5000)]
    assert asked == [task.only_equations("Q")] * 2 + [task.plain("Q")] * 2
    assert plus.forms(whole, chat).prompt("Q", 1) == task.plain("Q")


def test_a_stored_countdown_mixes_two_numbers_of_lines_to_reach_a_length_between_them():
    stored = Calibration.read({"unit": "lines", "curve": [[1, 5.0], [2, 20.0], [3, 45.0], [4, 80.0]]})
    tags = [stored.prompt("Q" + " and" * words, 28).tag for words in range(10)]
    assert sorted(tags) == [task.with_lines("", lines).tag for lines in [2] * 7 + [3] * 3]
    assert [stored.prompt("Q", length) for length in (1, 999)] == [task.with_lines("Q", n) for n in (1, 4)]


def test_a_stored_curve_without_a_unit_counts_tokens():
    assert Calibration.read([[10, 20.0], [40, 80.0]]).prompt("Q", 50) == task.with_budget("Q", 25)


def test_the_pool_has_each_problems_shortest_sound_trace_and_every_second_ones_working():
    given = [
        ("6 * 9 = 58", 5, True),
        ("2 + 2 = 4", 5, False),
        ("29 + 29 = 58", 31, True),
        ("So 2 * 29 = 58", 30, True),
    ]
    traces = [replace(written(text), total_tokens=tokens, correct=correct) for text, tokens, correct in given]
    pool = plus.pool([*traces, replace(written("It is 50 + 8 = 58"), id="second")])
    assert [(sample.prompt, task.reasoning(sample.target)) for sample in pool] == [
        (task.plain("How many?"), "So 2*29=58"), (task.plain("How many?"), "It is 50+8=58"),
        (task.only_equations("How many?"), "2*29=58"),
    ]  # fmt: skip


@given(st.text(), st.text("0123456789\\frac{}$ x"))
def test_a_target_takes_another_answer_line_and_keeps_the_rest(reasoning, gold):
    short = task.AnswerLine(task.SHORT_FORMAT)
    assert LINE.restated(task.target(reasoning, gold), short) == f"{reasoning}\n\nAnswer: {gold}"
    for other in (reasoning, task.target(reasoning, gold) + " Or not."):
        assert LINE.restated(other, short) == other


def test_a_thinking_model_learns_its_whole_thinking_only_where_short_reasoning_fails(backbone):
    chat, problems = backbone("qwen3"), [PROBLEM, Problem("hard", "And now?", "59")]
    thought = [replace(written("It is."), id=p.id, gold=p.gold, thinking="Let me see.") for p in problems]
    lab = SimpleNamespace(
        backbone=lambda: scripted(chat, lambda *_: task.target("Easy.", "58")), vocabulary=chat,
        problems={"a": problems, "b": []}.get, traces={"own_traces": thought}.get,
        params=SimpleNamespace(cap=99, seed=0, options={}),
    )  # fmt: skip
    assert [sample.target for sample in plus.examples(lab)] == [
        task.target("Easy.", "58"), task.target("Let me see.", "59"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "step",
    [
        "6 * 9 = 58", "So she has 16 - 3 - 4 = 8 eggs left.", r"\[ 2 \times (3 + 4) = 15 \]",
        "- Cost: $1,200 + $5 = $1,250",
        r"\(\frac{1}{2} + \frac{1}{4} = \frac{2}{6}\)", "5 pens + 3 pens = 9 pens",
        "2^3 = 6", "20% * 50 = 12", "12 / 4 = 4",
        r"x = 3 + 4 = \boxed{8}", "10 / 3 = 3.43",
    ],
)  # fmt: skip
def test_a_false_step_is_found(step):
    assert len(false_steps(f"First 1 + 1 = 2.\n{step}\nDone.")) == 1


@pytest.mark.parametrize(
    "step",
    [
        "x + 3 + 4 = 9", "10 / 3 = 3.33", "7 / 2 = 3", "3 + 4 = 7 * 2 = 14", "1 hour + 30 minutes = 90 minutes",
        "1 = 100%",
        "half of 6 + 2 = 5", "3 / 4 * 100 = 75%", r"1\frac{1}{2} + 1 = 2.5", r"5 + 4 = 2 \pmod 7", "2 + 3 = 2 + x",
        "9^9^9^9 = 1", "1 / 0 = 5", "__import__('os').getpid() + 1 = 0", "3 + 4 = 3 apples + 4 pears",
    ],
)  # fmt: skip
def test_what_is_right_or_is_not_plain_arithmetic_passes(step):
    assert false_steps(step) == []


@given(st.lists(st.sampled_from([*"0129.+-*/^()%= x{}$", r"\frac", " pens"]), max_size=30).map("".join))
def test_the_step_check_takes_any_text(text):
    assert all("=" in step for step in false_steps(text))


def test_the_step_check_on_real_traces_and_planted_errors(real_data):
    files = [file for file in sorted((real_data / "traces").iterdir()) if "0.5" not in file.name]
    traces = [row["output"] for file in files for row in read_jsonl(file) if row["published_correct"]]
    references = [re.sub("<<.*?>>", "", row["answer"]) for row in read_jsonl(real_data / "gsm8k/train.jsonl")]
    # Numbers joined by + - * and /, after a word or an opening, and then a whole number as the result.
    number = r"\\?\$?\d[\d,.]*+"
    chain = rf"{number}(?: ?(?:[-+*/x]|\\times|\\cdot|\\div) ?{number})+"
    opening = r"(?:^ *|\\[(\[] ?|= |(?<![\\\w])[A-Za-z]{2,}:? )"
    plain = re.compile(rf"(?m){opening}{chain} ?= ?\\?\$?(\d++)(?![,.]\d|\w| ?[-+*/%(^]| \\[a-z]| x )")
    rng = random.Random(0)
    for texts in (traces, references):
        passed = [text for text in texts if not false_steps(text)]
        results = [(text, rng.choice(found)) for text in passed if (found := list(plain.finditer(text)))]
        planted = [
            text[: at.start(1)] + str(int(at[1]) + rng.choice([1, 2, 10])) + text[at.end(1) :] for text, at in results
        ]
        caught = fmean(bool(false_steps(text)) for text in planted)
        print(
            f"{len(texts) - len(passed)} of {len(texts)} rejected; {caught:.1%} of {len(planted)} planted errors caught"
        )
        assert len(passed) > 0.99 * len(texts) and caught >= 0.9


def pruned(text, ratios, rng=None):
    return cut_whole(text, [(rng or random.Random(0)).random() for _ in words(text)], ratios, len)


def test_filler_and_repeats_go_first_and_the_answer_goes_last():
    text = r"We have \(x = \frac{1}{2}\). Now the eggs: 16 - 3 = 13. Thus \(x = \frac{1}{2}\) is \boxed{13}"
    wanted = r"\(x = \frac{1}{2}\) eggs 16 - 3 = 13 Thus \boxed{13}"
    assert pruned(text, [len(wanted) / len(text), 0.01, 1]) == [wanted, r"\boxed{13}", text]
    assert pruned("<think>\nSo it is 7, and more.\n</think>", [0.01]) == ["<think>\n7\n</think>"]


def test_short_formulas_do_not_crowd_out_a_long_one_that_holds_their_numbers_and_more():
    long = r"\[99^2 = 100^2 - 200 + 1 = 10000 - 199 = 9801\]"
    text = rf"Take 99 and 2 and 1, so that {long} and the answer is \boxed{{9801}}"
    wanted = [rf"{long} \boxed{{9801}}", r"99 2 1 \boxed{9801}"]
    assert pruned(text, [len(cut) / len(text) for cut in wanted]) == wanted


FORMULAS = [
    r"\frac{1}{\sqrt{2}}",
    r"$a + b$",
    "12.5 * -3 = -37.5",
    "$1,250",
    r"\[ x^{2} \]",
    r"\{1, 2\}",
    "3:30",
    "45%",
]


@given(st.lists(st.sampled_from([*FORMULAS, "eggs", "the", "so"]), max_size=20), st.randoms(), st.floats(0.01, 1))
def test_formulas_are_kept_or_dropped_whole(parts, rng, ratio):
    (text,) = pruned("\n".join(parts), [ratio], rng)
    rest = iter(parts)
    assert all(line in rest for line in text.split("\n") if line)


def test_real_math_traces_keep_their_numbers_and_braces_whatever_the_scores(real_data):
    count, rng, ratios = Chat(Model(SMOL)).count, random.Random(0), [0.3, 0.5, 0.7]
    texts = [row["output"] for row in read_jsonl(real_data / "traces/math_train_qwen2.5-3b.jsonl")[:60]]
    cuts = [cut_whole(text, [rng.random() for _ in words(text)], ratios, count) for text in texts]
    for index, ratio in enumerate(ratios):
        assert fmean(count(own[index]) / count(t) for t, own in zip(texts, cuts, strict=True)) == pytest.approx(
            ratio, abs=0.03
        )
    kept = []
    for text, own in zip(texts, cuts, strict=True):
        numbers = set(re.findall(NUMBER, text))
        assert all(set(re.findall(NUMBER, cut)) <= numbers for cut in own)
        assert text.count("{") != text.count("}") or all(cut.count("{") == cut.count("}") for cut in own)
        kept.append(len(set(re.findall(NUMBER, own[1]))) / len(numbers))
    assert fmean(kept) >= 0.98
