"""The commands that read a file of rows and write it back with fields added."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ctrlcot.console import say
from ctrlcot.data.problems import gold_of, question_of
from ctrlcot.data.rows import Row, read_rows
from ctrlcot.grading.grader import grade
from ctrlcot.store.files import write_jsonl


def _write(out: Path, rows: Iterable[tuple[Row, dict[str, Any]]]) -> None:
    write_jsonl(out, (row.with_fields(added) for row, added in rows))


def grade_file(file: Path, out: Path) -> None:
    rows = read_rows(file)
    verdicts = grade([gold_of(row) for row in rows], [row.need("output") for row in rows])
    _write(out, zip(rows, (verdict._asdict() for verdict in verdicts), strict=True))
    slow = sum(verdict.timed_out for verdict in verdicts)
    say(f"{sum(verdict.correct for verdict in verdicts)} of {len(rows)} correct" + f"; {slow} timed out" * bool(slow))


def prune_file(file: Path, ratios: Sequence[float], source: dict[str, Any], out: Path) -> None:
    from ctrlcot.api import Pruner

    rows = read_rows(file)
    traces = [row.need("output") for row in rows]
    pruner = Pruner.load(**source)
    say(f"Pruning with {pruner.model.name}, in the tokens of {pruner.vocabulary.name}")
    _write(
        out,
        (
            (row, {"ratio": ratio, "pruned": text})
            for row, texts in zip(rows, pruner.prune(traces, ratios), strict=True)
            for ratio, text in zip(ratios, texts, strict=True)
        ),
    )


def solve_rows(
    given: Path | str, source: dict[str, Any], budget: int | None, cap: int, limit: bool, out: Path | None
) -> None:
    from ctrlcot.api import Reasoner

    rows = read_rows(given) if isinstance(given, Path) else [Row("the question", {"question": given})]
    questions = [question_of(row, {}) for row in rows]
    solutions = Reasoner.load(**source).solve(questions, budget, cap, limit)
    if out:
        _write(out, zip(rows, map(asdict, solutions), strict=True))
    else:
        # A model's output must not reach the terminal as control codes.
        click.echo("".join(mark for mark in solutions[0].output if mark.isprintable() or mark in "\n\t"))
    if capped := sum(solution.stop == "cap" for solution in solutions):
        say(f"{capped} of {len(rows)} cut off at {cap} tokens; raise --max-new-tokens to see the rest")


def recover_file(file: Path, source: dict[str, Any], cap: int, out: Path) -> None:
    from ctrlcot.api import Reasoner

    rows = read_rows(file)
    questions = [question_of(row, {}) for row in rows]
    compressed = [row.find(["pruned"]) or row.need("output") for row in rows]
    results = Reasoner.load(**source).recover(questions, compressed, cap)
    _write(out, zip(rows, ({"recovered": text, "answer_survives": same} for text, same in results), strict=True))
    say(f"The answer survives in {sum(same for _, same in results)} of {len(rows)}")
