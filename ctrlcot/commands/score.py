"""`ctrlcot score`: anyone's saved outputs as rows of our tables."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from ctrlcot import task
from ctrlcot.console import UserError
from ctrlcot.data.problems import gold_of
from ctrlcot.data.rows import ALIASES, Row, read_rows
from ctrlcot.grading.grader import grade
from ctrlcot.methods.truncation import truncation_limit
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.report.scores import Cell, summarise
from ctrlcot.report.table import Table, renderings
from ctrlcot.report.tables import figures


def _stated_tokens(row: Row) -> int:
    stated = (row.find(ALIASES["tokens"]) or "").strip().removesuffix(".0")
    if not stated.isdecimal():
        raise UserError(f"{row.where}: `tokens` does not hold a token count; add one, or give --tokenizer MODEL")
    return int(stated)


def _counts(rows: Sequence[Row], outputs: Sequence[str], vocabulary: Vocabulary | None) -> list[int]:
    if vocabulary:
        return [vocabulary.count(task.reasoning(output)) for output in outputs]
    return [_stated_tokens(row) for row in rows]


def _verdicts(rows: Sequence[Row], outputs: Sequence[str]) -> list[bool]:
    return [verdict.correct for verdict in grade([gold_of(row) for row in rows], outputs)]


def _truncated(rows: Sequence[Row], limit: int, vocabulary: Vocabulary | None, original: float) -> Cell:
    """Counts alone give the length after a cut, but not the text, and so no accuracy."""
    if not vocabulary:
        return summarise(None, [min(_stated_tokens(row), limit) for row in rows], original)
    outputs = [vocabulary.decode(vocabulary.encode(row.need("output"))[:limit]) for row in rows]
    return summarise(_verdicts(rows, outputs), _counts(rows, outputs, vocabulary), original)


def score_files(files: Sequence[Path], tokenizer: str | None, cap: int | None, style: str) -> str:
    vocabulary = Vocabulary(Model(tokenizer)) if tokenizer else None
    groups = defaultdict(list)
    for file in dict.fromkeys(files):
        name = file.name if [other.name for other in files].count(file.name) == 1 else str(file)
        for row in read_rows(file):
            # Our own files hold many methods, each at several strengths.
            parts = [row.find(["method"]), (row.find(["variant", "strength"]) or "").removeprefix("-")]
            groups[", ".join(filter(None, [name, *parts]))].append(row)
    cells: dict[str, Cell] = {}
    original = 0.0
    for name, rows in groups.items():
        outputs = [row.need("output") for row in rows]
        counts = _counts(rows, outputs, vocabulary)
        original = original or fmean(counts)
        cells[name] = summarise(_verdicts(rows, outputs), counts, original)
    for strength in ("High", "Mid", "Low") if cap else ():
        limit = truncation_limit(cap or 0, strength)
        cells[f"Truncation, {strength}"] = _truncated(next(iter(groups.values())), limit, vocabulary, original)
    if style == "json":
        return json.dumps(cells, indent=2) + "\n"
    table = [{"Outputs": name, "Problems": cell["problems"]} | figures(cell) for name, cell in cells.items()]
    notes = ["From and To bound the accuracy's 95% Wilson interval. CR is against the first row."]
    notes += ["Truncation's accuracy needs --tokenizer."] if cap and not vocabulary else []
    return renderings([Table("Scores", table, notes)])[style]
