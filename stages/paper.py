"""CtrlCoT's own steps (§3.2, §3.4, §3.5), and the measurements of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from ctrlcot.console import NoSamples
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import graded, plain, usable
from ctrlcot.methods.paper import bcr, bfr, recovery
from ctrlcot.methods.paper.dag import align, examples, prune_seeds, seeds
from ctrlcot.methods.paper.hra import abstract, shortest_tier
from ctrlcot.store.records import THINKING_OFF, Trace
from stages.harness.stage import Stage
from stages.lab import Lab


def own_traces(stage: Stage) -> None:
    """The backbone's plain traces: on the training set for the baselines, and on the validation slice."""
    train, validation = stage.problems("a") + stage.problems("b"), stage.problems("validation")
    backbone, cap = Lab(stage).backbone(), stage.params.cap
    traces = graded(plain(backbone, "Original", train + validation, cap))
    stage.save("traces.jsonl", traces[: len(train)])
    stage.save("validation.jsonl", traces[len(train) :])
    unthinking = validation if backbone.chat.thinks else []
    stage.save("thinking_off.jsonl", plain(backbone, THINKING_OFF, unthinking, cap, may_think=False))


def hra(stage: Stage) -> None:
    """Write the four tiers of abstraction, and grade them."""
    stage.gives, cap = ["traces.jsonl"], stage.params.hra_cap
    stage.save("traces.jsonl", abstract(Lab(stage).backbone(cap), stage.problems("a"), stage.problems("b"), cap))


def prune(stage: Stage) -> None:
    """Prune D_A's shortest tier at every ratio, as the multi-ratio generator's training set."""
    stage.gives = ["traces.jsonl", "examples.jsonl"]
    pruned = prune_seeds(
        Lab(stage), seeds(shortest_tier(stage.traces("hra")), stage.problems("a")), stage.params.ratios
    )
    stage.save("traces.jsonl", pruned)
    stage.save("examples.jsonl", examples(pruned))


def train_mcg(stage: Stage) -> None:
    Lab(stage).publish_training("prune")


def dag(stage: Stage) -> None:
    """Run the multi-ratio generator on D_B at every ratio, and grade its traces."""
    stage.gives, lab = ["traces.jsonl"], Lab(stage)
    stage.save("traces.jsonl", align(lab, lab.adapted("train_mcg")))


def pool(stage: Stage) -> None:
    """Pool D_B's correct traces of both kinds, and tag each with its budget."""
    stage.gives = ["examples.jsonl"]
    correct = usable(stage.traces("hra") + stage.traces("dag"), stage.problems("b"))
    stage.save("examples.jsonl", bcr.pool(correct, Lab(stage).vocabulary))


def train_bcr(stage: Stage) -> None:
    Lab(stage).publish_training("pool")


def _evaluate(stage: Stage, row: str, source: str, answer: Callable[[Lab, Generator], list[Trace]]) -> None:
    """On the test set for Table 1, and on the validation slice for its recommendation."""
    reasoner = cache(lambda: Lab(stage).adapted(source))
    stage.save_rows({row: lambda: answer(Lab(stage), reasoner())})
    tried = []
    with suppress(NoSamples):
        tried = answer(Lab(stage, "validation"), reasoner())
    stage.save("validation.jsonl", tried)


def eval_bcr(stage: Stage) -> None:
    _evaluate(stage, "CtrlCoT", "train_bcr", bcr.answer)


def bfr_data(stage: Stage) -> None:
    """Find the shortest correct trace of each problem of D_A."""
    stage.gives, lab = ["examples.jsonl"], Lab(stage)
    stage.save("examples.jsonl", bfr.examples(lab, lab.adapted("train_bcr")))


def train_bfr(stage: Stage) -> None:
    Lab(stage).publish_training("bfr_data")


def eval_bfr(stage: Stage) -> None:
    _evaluate(stage, "BFR", "train_bfr", bfr.answer)


def spectrum(stage: Stage) -> None:
    """Run the Budget-Controlled Reasoner on the test set at every candidate budget (Figure 7)."""
    stage.gives, budgets = ["traces.jsonl"], {str(budget): budget for budget in sorted(stage.params.bfr_budgets)}
    reasoner = Lab(stage).adapted("train_bcr")
    stage.save("traces.jsonl", bcr.reason(reasoner, stage.problems("test"), budgets, stage.params.cap))


def recover(stage: Stage) -> None:
    """Have the backbone expand the reasoner's most compressed outputs (Appendix D)."""
    cap, traces = stage.params.hra_cap, stage.traces("eval_bcr")
    strength = traces[0].variant if traces else ""  # They are listed from the strongest.
    chosen = [trace for trace in traces if trace.variant == strength and trace.stop == "end"]
    questions, compressed = [trace.question for trace in chosen], [trace.text for trace in chosen]
    stage.save("traces.jsonl", recovery.recover(Lab(stage).backbone(cap), questions, compressed, cap, strength))


def retention(stage: Stage) -> None:
    """Prune the validation slice's traces with the stock pruner and with the distilled one."""
    stage.gives, lab = ["traces.jsonl"], Lab(stage)
    traces, ratios = stage.traces("own_traces", "validation.jsonl"), sorted({*stage.params.ratios, 1.0})
    pruned = [
        replace(trace, method=when)
        for when, stock in {"before LPD": True, "after LPD": False}.items()
        for trace in prune_seeds(lab, traces, ratios, stock=stock)
    ]
    stage.save("traces.jsonl", pruned)
