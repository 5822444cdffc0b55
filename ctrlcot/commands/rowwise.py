"""The commands that read a file of rows and write it back with fields added."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import click

from ctrlcot.commands.destination import Destination
from ctrlcot.console import say
from ctrlcot.data.answers import golds_of
from ctrlcot.data.fields import Row
from ctrlcot.data.outputs import outputs_of
from ctrlcot.data.questions import question_of
from ctrlcot.grading.grader import grade


def grade_rows(rows: Sequence[Row], out: Destination) -> None:
    outputs = [outputs_of(row, whole=False) for row in rows]
    golds = [gold.answers for gold, own in zip(golds_of(rows, graded=True), outputs, strict=True) for _ in own]
    samples, texts = zip(*(output for own in outputs for output in own), strict=True)
    with out.claimed(samples, ["correct", "timed_out"]):
        verdicts = grade(golds, texts)
        out.write(zip(samples, (verdict._asdict() for verdict in verdicts), strict=True))
    slow = sum(verdict.timed_out for verdict in verdicts)
    say(f"{sum(verdict.correct for verdict in verdicts)} of {len(texts)} correct" + f"; {slow} timed out" * bool(slow))


def prune_rows(rows: Sequence[Row], ratios: Sequence[float], source: dict[str, Any], out: Destination) -> None:
    from ctrlcot.api import Pruner

    samples, traces = zip(*(output for row in rows for output in outputs_of(row)), strict=True)
    with out.claimed(samples, ["ratio", "pruned"]) as cache:
        pruner = Pruner.load(**source, cache=cache)
        say(f"Pruning with {pruner.model.name}, in the tokens of {pruner.vocabulary.name}")
        out.write(
            (row, {"ratio": ratio, "pruned": text})
            for row, texts in zip(samples, pruner.prune(traces, ratios), strict=True)
            for ratio, text in zip(ratios, texts, strict=True)
        )


def _fields(solution: Any) -> dict[str, Any]:
    """The thinking and the reply are written only where there are two."""
    apart = () if solution.thinking else ("thinking", "reply")
    return {name: value for name, value in asdict(solution).items() if name not in apart}


def solve_rows(
    rows: Sequence[Row],
    source: dict[str, Any],
    budgets: Sequence[int],
    cap: int | None,
    limit: bool,
    out: Destination | None,
) -> None:
    from ctrlcot.api import Reasoner

    questions = [question_of(row) for row in rows]
    each: Sequence[int | None] = budgets or [None]
    with out.claimed(rows, ["output", "total_tokens", "stop"]) if out else nullcontext() as cache:
        reasoner = Reasoner.load(**source, cache=cache)
        # The largest budget goes first. Where the prompt does not state it, the cache then holds the others' start.
        solved = {own: reasoner.solve(questions, own, cap, limit) for own in sorted(budgets, reverse=True) or each}
        results = [(row, budget, solved[budget][at]) for at, row in enumerate(rows) for budget in each]
        if out:
            out.write((row, ({"budget": budget} if budget else {}) | _fields(own)) for row, budget, own in results)
    for _, budget, solution in () if out else results:
        if len(budgets) > 1:
            click.echo(f"== Budget {budget}")
        # A model's output must not reach the terminal as control codes.
        click.echo("".join(mark for mark in solution.output if mark.isprintable() or mark in "\n\t"))
    if capped := sum(solution.stop == "cap" for _, _, solution in results):
        say(f"{capped} of {len(results)} cut off; raise --max-new-tokens to see the rest")


def recover_rows(rows: Sequence[Row], source: dict[str, Any], cap: int | None, out: Destination) -> None:
    from ctrlcot.api import Reasoner

    def compressed(row: Row) -> list[tuple[Row, str]]:
        pruned = "output" not in row.columns.named and row.find(["pruned"])
        return [(row, pruned)] if pruned else outputs_of(row)

    samples, texts = zip(*(output for row in rows for output in compressed(row)), strict=True)
    questions = [question_of(row) for row in samples]
    with out.claimed(samples, ["recovered", "answer_survives"]) as cache:
        results = Reasoner.load(**source, cache=cache).recover(questions, texts, cap)
        out.write(zip(samples, ({"recovered": text, "answer_survives": same} for text, same in results), strict=True))
    say(f"The answer survives in {sum(same for _, same in results)} of {len(samples)}")
