"""How many tokens each stage of Table 1 will write and train on, from a trial of the backbone.

What the adapters will write cannot be tried yet, so they are taken to write what they are asked for.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from ctrlcot.config import STRENGTHS, OurOptions, Run
from ctrlcot.task import TIERS, ULTRA_CONCISE

PLAIN = "plain"
_ANSWER_LINE, _TAG = 12, 16  # tokens
# Shares of a plain output's length, as in docs/results.md: after the concise examples, and for the shortest of several.
_CONCISE, _SHORTEST = 2 / 3, 1 / 2


@dataclass(frozen=True)
class Measured:
    sizes: dict[str, int]  # of each split
    prompt: float  # tokens
    lengths: dict[str, float]  # of all outputs, for each tier and for PLAIN
    kept_lengths: dict[str, float]  # of those that pass the answer filter
    yields: dict[str, float]
    generating: float  # output tokens a second
    training: float  # tokens a second
    start_generating: float  # seconds
    start_training: float

    @property
    def frame(self) -> float:
        """The tokens of a training sample besides its reasoning."""
        return self.prompt + _TAG + _ANSWER_LINE


class Work(NamedTuple):
    generated: float = 0
    trained: float = 0


def _asked(names: Iterable[str], given: Mapping[Any, Any], plain: float) -> list[float]:
    """The length of each strength that is named or given."""
    return [STRENGTHS[name] * plain if given.get(name, "auto") == "auto" else given[name] for name in {*names, *given}]


def papers_work(run: Run, m: Measured) -> dict[str, Work]:
    """By stage."""
    a, b, validation, test = (m.sizes[part] for part in ("a", "b", "validation", "test"))
    plain, seed, solved = m.lengths[PLAIN], m.kept_lengths[ULTRA_CONCISE], m.yields[PLAIN]
    epochs, tried = run.recipe.epochs, test + validation
    asked = sum(length + _ANSWER_LINE for length in _asked(run.strengths, run.budgets, plain))
    calibrates = any(run.budgets.get(name, "auto") == "auto" for name in [*run.strengths, *run.budgets])
    search = [min(budget, plain) + _ANSWER_LINE for budget in sorted(run.bfr_budgets)]
    pruned = sum(m.frame + ratio * seed for ratio in run.ratios)
    pool = sum(m.yields[tier] * (m.frame + m.kept_lengths[tier]) for tier in TIERS) + solved * pruned
    return {
        "original": Work(test * plain),
        "own_traces": Work((a + b + validation) * plain),
        "hra": Work(b * sum(m.lengths[tier] for tier in TIERS) + a * m.lengths[ULTRA_CONCISE]),
        "train_mcg": Work(0, epochs * a * m.yields[ULTRA_CONCISE] * pruned),
        "dag": Work(b * sum(ratio * seed + _ANSWER_LINE for ratio in run.ratios)),
        "train_bcr": Work(0, epochs * b * pool),
        "eval_bcr": Work(tried * asked + validation * sum(search) * calibrates),
        "bfr_data": Work(a * sum(search)),
        "train_bfr": Work(0, epochs * a * solved * (m.frame + search[0])),
        "eval_bfr": Work(tried * search[0]),
    }


def methods_work(run: Run, m: Measured) -> dict[str, dict[str, Work]]:
    """By method, and then by stage."""
    train, validation, test = m.sizes["a"] + m.sizes["b"], m.sizes["validation"], m.sizes["test"]
    plain, solved, options = m.lengths[PLAIN], train * m.yields[PLAIN], OurOptions(**run.options)
    epochs, short = run.recipe.epochs, _SHORTEST * plain
    ceilings = _asked(run.strengths, run.lengths, plain)
    return {
        "truncation": {},
        "lc-prompt": {"answer": Work(test * plain * len(run.strengths))},
        "concise-examples": {"answer": Work(test * plain * _CONCISE)},
        "chain-of-draft": {"answer": Work(test * m.lengths[ULTRA_CONCISE])},
        "thinking-off": {"answer": Work(test * m.lengths["Standard"])},
        # Original's reasoning is not written again, but it is read again before each answer.
        "original-limited": {"answer": Work(test * sum(min(n, plain) + _ANSWER_LINE for n in ceilings))},
        "tokenskip": {
            "train": Work(0, epochs * solved * (m.frame + fmean(run.tokenskip_ratios) * m.kept_lengths[PLAIN])),
            "evaluate": Work(test * sum(length + _ANSWER_LINE for length in _asked(run.strengths, {}, plain))),
        },
        "reference-sft": {"train": Work(0, epochs * train * (m.frame + short)), "evaluate": Work(test * short)},
        "fs-bon": {
            "examples": Work(train * 2 * options.fs_bon_samples * plain * _CONCISE),
            "train": Work(0, epochs * train * (m.frame + short)),
            "evaluate": Work(test * plain * _CONCISE),
        },
        "plus": {
            "examples": Work(train * (1 + options.plus_samples) * plain * _CONCISE),
            "train": Work(0, options.plus_recipe.get("epochs", epochs) * train * (m.frame + short)),
            "evaluate": Work((test + validation) * sum(min(n, short) + _ANSWER_LINE for n in ceilings)),
        },
    }
