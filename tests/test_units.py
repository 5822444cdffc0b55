"""Formula-safe pruning breaks no word, number, formula or mark. The cases are model-written."""

# ruff: noqa: RUF001

import os
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.pruning import formulas
from ctrlcot.pruning.pruner import Pruner
from ctrlcot.pruning.select import cut
from ctrlcot.pruning.units import unit_spans
from ctrlcot.pruning.words import join, words
from tests.conftest import ROOT, SMOL, STOCK_BASE, read_jsonl
from tests.oracle import broken

RATIOS = [0.3, 0.5, 0.7]
LANGUAGES = ["bn", "de", "ja", "ru", "th", "zh"]
WHOLE = {
    "numbers": [
        "1,234.5", "1.234,5", "80 000", "12\u202f500,75", "1'000", "1,00,000", ".75", "-3", "−2.5", "6.02e-23", "0.(3)",
        "0.333...", "1 1/2", "2½", "3 ¾", "٣٫١٤", "१२,३४५", "\uff11\uff12\uff0e\uff15", "3万5千", "三百二十五",
        "三点五", "百分之20", "3만 5천",
        "2nd", "16টি", "1011₂", "0x1F", "20–30", "2024-01-05", "11:47:05", "7:30 p.m", "3 : 4", "5 million",
    ],
    "measures": ["$5", "19,50 €", "€ 5", "R$ 20", "37 %", "-5°C", "45°30'", "72 km/h", "5 cm²", "9.8 m/s²", r"\$1,500"],
    "plain": [
        "5!", "(n - 1)!", "7²", "10⁻³", "√83", "√ 2", "2 π r", "x₁ + x₂", "f(x, y)", "f'(x) = 2x", "sin x", "|x - 3|",
        "(3, -4)", "[1, 3)", "{1, 2, 3}", "3 x 4", "1.5 × 10^3", "5 ± 2", "a <= b", "x != y", "2**10", "A ∩ B", "⌊ x ⌋",
        "17 ≡ 2 (mod 5)", "1 + 2 + ... + n", "14 +6 =20", "AB +CD = 9", "y = ab -3", "5 apples + 3 pears = 8",
        "(5 apples + 3 pears) * 2", "total - cost = 5", "5个+3个=8个", "∫ x dx", "x → ∞", "C(5, 2)",
    ],
    "LaTeX": [
        r"\frac{1}{2}", r"\frac 1 2", r"\sqrt[3]{8}", r"2 \times 3", r"\left( x + 1 \right)", r"90^\circ", r"$ a, b $",
        "$$\n\nx, y\n\n$$", "\\[\na \\\\[2pt] b\n\\]", r"\begin{array} a, \begin{array} b \end{array} c \end{array}",
        r"\boxed{\text{no such number}}", rf"\[ {'a, ' * 900} \]",
    ],
    "words": [
        "किताबें", "পেন্সিল", "புத்தகம்", "كِتَاب", "שָׁלוֹם", "می\u200cخواهم", "ශ්\u200dරී", "cafe\u0301s", "Stra\xadße",
        "l'été", "п'ять", "US-Dollar",
        "👨\u200d👩\u200d👧", "학생들은", "食べました", "トゥルーズ", "鸭子", "ตลาด", "ស្រលាញ់", "စာအုပ်",
    ],
}  # fmt: skip
MARKS = [
    "</think>", "[/THINK]", "</thinking>", "</seed:think>", "◁/think▷", "<|end|>", "<|channel|>final",
    "<\uff5cend▁of▁sentence\uff5c>",
]  # fmt: skip
OPENINGS = [r"\[1, 3", r"\(x", "$$x", "$x", r"\frac{1", r"\begin{align}x", "f(x", "x =", "\\"]
CLOSINGS = r"\] \) $$ x$ } \end{align} ) \[ x = 2 \]"


def units(text):
    return [text[start:end] for start, end in unit_spans(text)]


def drawn(text, rng):
    return [rng.random() for _ in words(text)]


@pytest.fixture
def cuts(monkeypatch):
    """Each cut of a text, with the spans that it was joined from, which say exactly where each piece came from."""
    sources = {}

    def recorded(text, kept):
        sources[joined := join(text, kept)] = kept
        return joined

    monkeypatch.setattr(formulas, "join", recorded)
    return lambda *arguments: [(own, sources[own]) for own in formulas.cut_whole(*arguments)]


@pytest.mark.parametrize("kind", WHOLE)
def test_each_notation_is_one_unit_apart_from_the_words_around_it(kind):
    for whole in WHOLE[kind]:
        assert units(f"We get {whole} here, or {whole};") == ["We", "get", whole, "here", ",", "or", whole, ";"]


def test_prose_prices_and_lists_are_not_formulas():
    assert units("Pay $5 now and $6 later (in cash) for 1 2 3") == [
        "Pay", "$5", "now", "and", "$6", "later", "(", "in", "cash", ")", "for", "1", "2", "3",
    ]  # fmt: skip


@pytest.mark.parametrize("case", read_jsonl(ROOT / "tests/pruning_cases.jsonl"), ids=lambda case: case["kind"])
def test_reported_cases_are_kept_or_dropped_whole(case):
    text, rng = case["output"], random.Random(0)
    for own in (own for _ in range(10) for own in formulas.cut_whole(text, drawn(text, rng), [0.1, *RATIOS], len)):
        if case["whole"] == "words":
            assert set(own.replace("।", " ").split()) <= set(text.replace("।", " ").split())
        else:
            assert all(whole["text"] in own for whole in case["whole"] if whole["probe"] in own)


@given(st.sampled_from(MARKS), st.sampled_from(OPENINGS), st.sampled_from(["", " ", "\n"]), st.randoms())
def test_an_unclosed_formula_never_swallows_a_mark(mark, opening, gap, rng):
    text = f"The set is {opening}{gap}{mark}{gap}{CLOSINGS} so \\boxed{{2}}"
    assert mark in units(text)
    assert all(mark in rule(text, drawn(text, rng), [0.05], len)[0] for rule in (formulas.cut_whole, cut))


def test_an_unclosed_formula_does_not_reach_to_the_end_of_the_next():
    assert units(r"In \[1, 3) lies \[ x \] and \(y so \(z\)")[-6:-2] == ["lies", r"\[ x \]", "and", r"\(y"]


PIECES = [whole for own in WHOLE.values() for whole in own if len(whole) < 99] + MARKS + OPENINGS + [*" \n"] * 30


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text())
def test_units_hold_all_of_any_text_in_order_and_split_no_word(text):
    assert "".join("".join(units(text)).split()) == "".join(text.split())
    assert [word for unit in units(text) for word in words(unit)] == words(text)


@pytest.mark.parametrize(
    "sentence",
    ["她每天在农贸市场卖掉剩下的鸭蛋", "残りを市場で売って友達にマフィンを焼きます", "เธอขายไข่ที่เหลือที่ตลาดทุกวัน"],
)
def test_a_text_with_no_spaces_or_punctuation_reaches_the_ratio(sentence):
    text = sentence * 8
    pruned = formulas.cut_whole(text, drawn(text, random.Random(0)), RATIOS, len)
    assert [len(own) / len(text) for own in pruned] == pytest.approx(RATIOS, abs=0.03)


def real_texts(folder, name):
    if name == "thinking":
        return [row["output"] for file in sorted(folder.glob("traces/thinking_*")) for row in read_jsonl(file)]
    return [line.split("\t")[0] for line in (folder / f"other/mgsm_{name}.tsv").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", ["thinking", *LANGUAGES])
def test_real_texts_lose_nothing_in_part_whatever_the_scores(real_data, cuts, name):
    rng, misses = random.Random(0), []
    # The thinking traces are long, so the suite takes a sample of them unless it is asked for all.
    step = 12 if name == "thinking" and "CTRLCOT_ALL_TRACES" not in os.environ else 1
    for text in real_texts(real_data, name)[::step]:
        ratio = rng.choice(RATIOS)
        ((own, kept),) = cuts(text, drawn(text, rng), [ratio], len)
        assert broken(text, kept) == []
        misses.append(abs(len(own) / len(text) - ratio))
    print(f"{name}: {len(misses)} texts miss the ratio by {fmean(misses):.4f} on average, {max(misses):.3f} at most")
    assert fmean(misses) < 0.015


def test_real_texts_lose_nothing_in_part_under_the_real_pruner(real_data, cuts):
    texts = [text for name in LANGUAGES for text in real_texts(real_data, name)[:2]]
    texts += sorted(real_texts(real_data, "thinking"), key=len)[:80:40]
    count = Vocabulary(Model(SMOL)).count
    for text, scores in zip(texts, Pruner(Model(STOCK_BASE)).score(texts), strict=True):
        for ratio, (own, kept) in zip(RATIOS, cuts(text, scores, RATIOS, count), strict=True):
            assert broken(text, kept) == [] and count(own) / count(text) == pytest.approx(ratio, abs=0.05)
