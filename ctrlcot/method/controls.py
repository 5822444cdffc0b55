"""Training sets for the controls that the paper lacks."""

from collections.abc import Sequence

from ctrlcot.core import prompts
from ctrlcot.core.console import report_filter
from ctrlcot.core.records import Example, Problem


def reference_examples(problems: Sequence[Problem]) -> list[Example]:
    """Plain SFT on the data set's own solutions."""
    solved = [problem for problem in problems if problem.reference]
    remedy = "the data set has no reference solutions; take `reference-sft` out of controls"
    report_filter("The reference filter", len(solved), len(problems), remedy)
    return [Example(p.id, prompts.plain(p.question), prompts.target(p.reference, p.gold)) for p in solved]
