"""`ctrlcot score`: anyone's saved outputs as rows of our tables."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ctrlcot import task
from ctrlcot.data.answers import golds_of
from ctrlcot.data.fields import Row
from ctrlcot.data.numbers import in_plain_digits, with_decimal_point
from ctrlcot.data.outputs import outputs_of
from ctrlcot.grading.grader import grade
from ctrlcot.methods.truncation import truncation_limit
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.report.scores import Cell, flagged, summarise
from ctrlcot.report.table import Table, renderings
from ctrlcot.report.tables import figures


class _Output(NamedTuple):
    row: Row
    text: str
    golds: tuple[str, ...]


def _stated_tokens(row: Row) -> int:
    stated = next((row.text(*item).strip() for item in row.values("tokens").items()), "")
    # A count has no decimals, so where points may stand between thousands, they do.
    grouped = row.sheet not in ("", ",") and "," not in stated
    count = in_plain_digits(with_decimal_point(stated) if grouped else stated)
    if not count.isdecimal():
        raise row.error("`tokens` does not hold a token count; add one, or give --tokenizer MODEL")
    return int(count)


def _counts(outputs: Sequence[_Output], vocabulary: Vocabulary | None) -> list[int]:
    if vocabulary:
        return [vocabulary.count(task.reasoning(output.text)) for output in outputs]
    return [_stated_tokens(output.row) for output in outputs]


def _verdicts(outputs: Sequence[_Output]) -> list[bool]:
    return [verdict.correct for verdict in grade([own.golds for own in outputs], [own.text for own in outputs])]


def _truncated(outputs: Sequence[_Output], limit: int, vocabulary: Vocabulary | None, original: float) -> Cell:
    """Counts alone give the length after a cut, but not the text, and so no accuracy."""
    if not vocabulary:
        return summarise(None, [min(count, limit) for count in _counts(outputs, None)], original)
    cut = [output._replace(text=vocabulary.decode(vocabulary.encode(output.text)[:limit])) for output in outputs]
    return summarise(_verdicts(cut), _counts(cut, vocabulary), original)


def _grouped(name: str, rows: Sequence[Row], counted: bool) -> dict[str, list[_Output]]:
    """Our own files hold many methods, each at several strengths, or one reasoner at several budgets."""
    groups: dict[str, list[_Output]] = defaultdict(list)
    outputs = [outputs_of(row, whole=counted) for row in rows]
    budgets = [row.find(["budget"]) if row.solved and "variant" not in row.cells else "" for row in rows]
    several = len(set(budgets)) > 1
    for row, own, gold, budget in zip(rows, outputs, golds_of(rows, graded=True), budgets, strict=True):
        parts = [row.find(["method"]), row.find(["variant", "strength"]).removeprefix("-")]
        parts += [f"budget {budget}"] if several and budget else []
        groups[", ".join(filter(None, [name, *parts]))] += [_Output(*output, gold.answers) for output in own]
    return groups


def score_files(files: Mapping[Path, Sequence[Row]], tokenizer: str | None, cap: int | None, style: str) -> str:
    vocabulary = Vocabulary(Model(tokenizer)) if tokenizer else None
    groups: dict[str, list[_Output]] = {}
    for file, rows in files.items():
        name = file.name if [other.name for other in files].count(file.name) == 1 else str(file)
        groups |= _grouped(name, rows, bool(vocabulary))
    cells: dict[str, Cell] = {}
    original = 0.0
    for name, outputs in groups.items():
        counts = _counts(outputs, vocabulary)
        original = original or fmean(counts)
        cells[name] = summarise(_verdicts(outputs), counts, original)
        cells[name] |= flagged([own.golds for own in outputs], [own.text for own in outputs])
    for strength in ("High", "Mid", "Low") if cap else ():
        limit = truncation_limit(cap or 0, strength)
        cells[f"Truncation, {strength}"] = _truncated(next(iter(groups.values())), limit, vocabulary, original)
    if style == "json":
        return json.dumps(cells, indent=2) + "\n"
    table = [{"Outputs": name, "Problems": cell["problems"]} | figures(cell) for name, cell in cells.items()]
    notes = ["From and To bound the accuracy's 95% Wilson interval. CR is against the first row."]
    notes += ["Truncation's accuracy needs --tokenizer."] if cap and not vocabulary else []
    if any("sample" in output.row.cells for outputs in groups.values() for output in outputs):
        notes.append("Each of a problem's outputs counts as a problem, so the interval is too narrow.")
    return renderings([Table("Scores", table, notes)])[style]
