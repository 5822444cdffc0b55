"""The method on a scripted engine whose answers are known, so that each filter can be checked exactly."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ctrlcot import task
from ctrlcot.config import PAPERS_TASK, Resources, load_params
from ctrlcot.console import NoSamples
from ctrlcot.engines.base import Setup
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.steps import false_steps
from ctrlcot.methods import chain_of_draft, concise_examples, fs_bon, tokenskip, truncation
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.traces import graded, plain, usable
from ctrlcot.methods.paper import ablations, bcr, bfr, dag, hra, lpd
from ctrlcot.methods.paper.recovery import recover
from ctrlcot.report.diagnostics import tier_lengths
from ctrlcot.task import Problem
from tests.conftest import ROOT

A = [Problem(f"a{n}", f"Problem {n}?", str(n), "reference") for n in (1, 2, 3)]
B = [Problem(f"b{n}", f"Problem {n}?", str(n), "reference") for n in (4, 5)]


def trace(length, answer):
    """Reasoning of exactly this many tokens, and then the answer line."""
    return task.target("z" * length, str(answer))


def number(pattern, prompt):
    return float(re.search(pattern, prompt)[1])


@pytest.fixture
def scripted(backbone):
    chat = backbone("qwen2")
    setup = Setup(chat, None, "float32", Resources())

    class Engine:
        def __init__(self, script):
            self.script = script

        def generate(self, requests):
            for index, (prompt, cap, _) in reversed(list(enumerate(requests))):
                text = chat.decode(prompt)
                yield index, setup.finish(chat.target_ids(self.script(int(number(r"Problem (\d+)", text)), text))[:cap])

    return lambda script: Generator(setup, Engine(script))


def lab_of(model, traces=None, **params):
    """Its pruner keeps the start of a text, in capitals if it is the stock one. Its training gives `model` back."""

    def prune(texts, ratios, stock=False):
        return [[(text.upper() if stock else text)[: round(ratio * len(text))] for ratio in ratios] for text in texts]

    trained = []
    return SimpleNamespace(
        params=SimpleNamespace(**params), vocabulary=model.chat, problems={"a": A, "b": B}.get,
        traces=(traces or {}).get, prune=prune,
        llmlingua=lambda jobs: [prune([text], [ratio])[0][0] for text, ratio in jobs],
        train=lambda examples: trained.append(examples) or model, trained=trained,
    )  # fmt: skip


def tier_of(prompt):
    marks = {"rephrase": "Ultra-Concise", "detailed": "Detailed", "brief": "Concise", "": "Standard"}
    return next(tier for mark, tier in marks.items() if mark in prompt)


def tiers(n, prompt):
    tier = tier_of(prompt)
    if (n, tier) == (4, "Detailed"):
        return trace(10, n) + " and on" * 200  # right, but never ends
    wrong = (n, tier) in [(2, "Ultra-Concise"), (5, "Concise")]
    return trace({"Detailed": 40, "Standard": 30, "Concise": 20, "Ultra-Concise": 10}[tier], n + wrong)


def test_hra_keeps_the_right_and_finished_traces_and_spends_one_tier_on_d_a(scripted, capfd):
    traces = hra.abstract(scripted(tiers), A, B, 100)
    assert len(traces) == len(A) + 4 * len(B)
    assert {(t.id, t.variant[0], t.tokens) for t in usable(traces)} == {
        ("a1", "U", 10), ("a3", "U", 10),
        ("b4", "S", 30), ("b4", "C", 20), ("b4", "U", 10),
        ("b5", "D", 40), ("b5", "S", 30), ("b5", "U", 10),
    }  # fmt: skip
    assert "kept 8 of 11" in capfd.readouterr().err


def test_without_a_reference_the_shortest_correct_trace_is_rephrased(scripted):
    shown = {}

    def script(n, prompt):
        if tier_of(prompt) == "Ultra-Concise":
            shown[n] = prompt.count("z")
        return tiers(n, prompt)

    hra.abstract(scripted(script), [Problem("a1", "Problem 1?", "1")], [Problem("b5", "Problem 5?", "5")], 100)
    assert shown == {1: 20, 5: 30}


def test_the_generator_trains_on_every_ratio_with_the_answer_unpruned(scripted):
    backbone = scripted(tiers)
    seeds = usable(hra.abstract(backbone, A, B, 100), A)

    examples = dag.examples(dag.prune_seeds(lab_of(backbone), seeds, [0.3, 1.0]))
    assert [(e.id, e.prompt, e.target) for e in examples] == [
        (f"a{n}", task.with_ratio(f"Problem {n}?", ratio), trace(length, n))
        for n in (1, 3)
        for ratio, length in [(0.3, 3), (1.0, 10)]
    ]


def test_the_pool_is_d_bs_distinct_correct_traces_each_tagged_with_its_length(scripted):
    def generator(n, prompt):
        ratio = number(r"ratio of ([\d.]+)", prompt)
        return trace(round(10 * ratio), n + ((n, ratio) == (4, 0.3)))

    backbone = scripted(tiers)
    traces = hra.abstract(backbone, A, B, 100) + dag.align(
        lab_of(backbone, ratios=[0.3, 0.6, 1.0], cap=100), scripted(generator)
    )
    wanted = {4: [6, 10, 20, 30], 5: [3, 6, 10, 30, 40]}
    pool = bcr.pool(usable(traces, B), backbone.chat)
    assert len(pool) == 9
    assert {(e.prompt, e.target) for e in pool} == {
        (task.with_budget(f"Problem {n}?", length), trace(length, n)) for n in wanted for length in wanted[n]
    }


@pytest.mark.parametrize(
    ("without", "generators_targets", "pooled"),
    [
        (None, {"z" * 5}, {"z" * 40, "z" * 30, "z" * 20, "z" * 10, "qq"}),
        ("hra", {"x" * 3}, {"x" * 6, "qq"}),
        ("lpd", {"Z" * 5}, {"z" * 40, "z" * 30, "z" * 20, "z" * 10, "qq"}),
        ("dag", set(), {"z" * 40, "z" * 30, "z" * 20, "z" * 10, "z" * 5}),
    ],
)
def test_each_ablation_leaves_out_its_own_part_and_nothing_else(scripted, without, generators_targets, pooled):
    """The tiers are made of z, the backbone's plain traces of x, and the generator's of q."""
    own = graded(plain(scripted(lambda n, _: task.target("x" * 6, str(n))), "Original", A + B, 100))
    traces = {"hra": hra.abstract(scripted(tiers), A, B, 100), "own_traces": own}
    lab = lab_of(scripted(lambda n, _: task.target("qq", str(n))), traces, ratios=[0.5], cap=100)
    pool = ablations.examples(lab, without)
    assert {task.reasoning(sample.target) for sample in pool} == pooled and {sample.id for sample in pool} == {
        "b4",
        "b5",
    }
    assert {task.reasoning(sample.target) for examples in lab.trained for sample in examples} == generators_targets


def test_bfr_takes_the_shortest_correct_trace_not_the_smallest_budget(scripted):
    """Eq. 13. Each entry is the length that a budget gives, and whether its answer is right."""
    table = {
        1: {10: (5, False), 20: (22, True), 30: (19, True), 40: (300, True)},
        2: {10: (9, False), 20: (20, False), 30: (30, False), 40: (40, False)},
        3: {10: (500, True), 20: (50, True), 30: (3, False), 40: (49, True)},
    }

    def script(n, prompt):
        length, right = table[n][number(r"approximately (\d+)", prompt)]
        return trace(length, n if right else 0)

    reasoner = scripted(script)
    shortest = bfr.shortest_correct(reasoner, A, [40, 10, 30, 20], 400)
    assert [(t.id, t.budget, t.tokens) for t in shortest] == [("a1", 30, 19), ("a3", 40, 49)]
    generated, lab = reasoner.work["tokens_generated"], lab_of(reasoner, bfr_budgets=[10, 20, 30, 40], cap=400)
    assert [(e.prompt, e.target) for e in bfr.examples(lab, reasoner)] == [
        (task.plain("Problem 1?"), trace(19, 1)),
        (task.plain("Problem 3?"), trace(49, 3)),
    ]
    in_full = sum(min(400, length + 12) for row in table.values() for length, _ in row.values())
    assert generated < in_full - 200


def test_calibration_inverts_the_length_curve_within_the_grid_and_says_what_lies_outside(scripted, capsys):
    reasoner = scripted(lambda n, prompt: trace(int(2 * number(r"approximately (\d+)", prompt)), n))
    lengths = {"short": 1, "between": 50, "long": 500}
    calibration = Calibration().measured(reasoner, A, [40, 10, 20], 200)
    assert [calibration.tag_for(length) for length in lengths.values()] == [10, 25, 40]
    assert calibration.prompt("Q", 50) == task.with_budget("Q", 25)
    calibration.report(lengths)
    said = capsys.readouterr().err
    assert re.findall(r"(\w+): no budget gave", said) == ["short", "long"] and "10 to 40 gave 20 to 80 tokens" in said


def test_truncation_cuts_original_at_the_scaled_cap(scripted):
    backbone = scripted(lambda n, _: "z" * (25 * n) + f"={n}")
    original = plain(backbone, "Original", A, 100)
    cut = graded([truncation.truncate(t, "Truncation", "High", 100, backbone.chat) for t in original])
    assert [(t.tokens, t.stop, t.correct) for t in cut] == [(27, "end", True), (50, "cap", False), (50, "cap", False)]


def test_lc_prompt_asks_for_the_share_to_remove():
    assert "reduce 30% of the words" in task.lc_prompt("Q", 0.7).tag


def test_tokenskip_draws_one_ratio_for_each_correct_trace_that_is_short_enough(scripted):
    many = [Problem(str(n), f"Problem {n}?", str(n)) for n in range(300)]
    own = usable(graded(plain(scripted(lambda n, _: trace(10, n + (n % 3 == 0))), "Original", many, 50)))

    def drawn(traces):
        return tokenskip.examples(
            lab_of(scripted(None), {"own_traces": traces}, tokenskip_ratios=[0.5, 1.0], seed=0, tokenskip_longest=10)
        )

    examples = drawn(own)
    assert len(examples) == 200
    assert {(e.prompt.tag, e.target.count("z")) for e in examples} == {("<|eot_id|>0.5<|eot_id|>", 5), ("", 10)}
    assert 80 < sum(not e.prompt.tag for e in examples) < 120
    assert drawn(own[50:]) == examples[50:]
    assert drawn([replace(trace, tokens=11) for trace in own[:50]] + own[50:]) == examples[50:]


def test_teacher_traces_stop_once_there_are_enough(scripted):
    many = [Problem(str(n), f"Problem {n}?", str(n)) for n in range(100)]
    backbone = scripted(lambda n, _: trace(5, n + (n % 4 > 0)))
    assert [t.id for t in lpd.teacher_traces(backbone, many, 3, 50)] == ["0", "4", "8"]
    assert backbone.work["rows_generated"] == 12


def test_recovery_is_judged_against_the_compressed_answer(scripted):
    recovered = recover(
        scripted(lambda n, _: trace(9, n)), ["Problem 1?", "Problem 2?", "Problem 3?"], ["so 1", "so 8", "no"], 50
    )
    assert [t.correct for t in recovered] == [True, False, False]


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        (lambda g: hra.abstract(g, A, B, 50), "HRA's answer filter kept 0 of 11: 0 hit the cap.*raise hra_cap"),
        (lambda g: hra.abstract(g, A, B, 2), "11 hit the cap"),
        (lambda g: dag.align(lab_of(g, ratios=[0.5], cap=50), g), "DAG's answer filter kept 0 of 2.*train_size"),
        (lambda g: bfr.shortest_correct(g, A, [10], 50), "BFR's answer filter kept 0 of 3.*train_size"),
        (lambda g: lpd.teacher_traces(g, A, 2, 50), "kept 0 of 3.*lpd.backbone"),
    ],
)
def test_a_filter_that_keeps_nothing_says_why_and_what_to_change(scripted, step, remedy):
    with pytest.raises(NoSamples, match=remedy):
        step(scripted(lambda n, _: trace(5, 0)))


def test_every_tiers_length_is_a_mean_over_the_same_problems(scripted):
    """D_A's problems, whose traces are far longer here, are written in the shortest tier alone."""

    def script(problem, _):
        return trace(50 if problem < 4 else 5, problem)

    traces = hra.abstract(scripted(script), A, B, 200)
    experiment = load_params(ROOT / "params.yaml").experiment
    rows = tier_lengths(experiment, {next(iter(experiment.runs)): traces}).rows
    assert [(row["Traces"], row["Tokens"]) for row in rows] == [(len(B), 5)] * 4


def test_chain_of_draft_shows_sound_drafts_of_five_words_a_step(backbone):
    prompt = chain_of_draft.prompt("How many?", PAPERS_TASK)
    assert prompt.text.endswith("Q: How many?\nA:") and prompt.text.count("The final answer is") == 5
    for _, draft, gold in chain_of_draft.EXAMPLES:
        assert draft.endswith(f"= {gold}") and not false_steps(draft)
        assert max(len(step.split()) for step in draft.split(";")) <= 5
    assert len(backbone("qwen2").prompt_ids(prompt)) < 900


def test_fs_bon_trains_on_the_shortest_correct_sample_of_either_kind_under_the_plain_prompt(scripted):
    lengths = iter(range(90, 0, -1))

    def script(problem, prompt):
        """Samples grow shorter. After examples they are shorter still, but right only for the first problem."""
        shown = "A baker" in prompt
        return trace(next(lengths) - 40 * shown, problem if problem == 1 or not shown else 0)

    backbone = scripted(script)
    params = SimpleNamespace(cap=200, seed=0, options={"fs_bon_samples": 3})
    lab = SimpleNamespace(backbone=lambda: backbone, params=params, problems={"a": A[:1], "b": B[:1]}.get)
    first, second = fs_bon.examples(lab)
    assert backbone.work["rows_generated"] == 12
    assert (first.prompt, first.target) == (task.plain("Problem 1?"), trace(45, 1))
    assert (second.prompt, second.target) == (task.plain("Problem 4?"), trace(82, 4))
    whole = sum(len(backbone.chat.target_ids(trace(n - 40 * (n > 84), 1))) for n in range(79, 91))
    assert backbone.work["tokens_generated"] < whole - 3 * 30  # The first problem's plain samples were stopped.
    assert not any(false_steps(steps) for _, steps, _ in concise_examples.EXAMPLES)
