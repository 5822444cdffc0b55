"""`ctrlcot score`: anyone's saved outputs as rows of our tables."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ctrlcot import task
from ctrlcot.console import UserError
from ctrlcot.data.answers import golds_of
from ctrlcot.data.fields import Row
from ctrlcot.data.numbers import in_plain_digits, with_decimal_point
from ctrlcot.data.outputs import outputs_of
from ctrlcot.data.questions import question_of
from ctrlcot.grading.grader import grade
from ctrlcot.methods.truncation import truncation_limit
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.report.changes import Measures, changes, changes_table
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


def _totals(outputs: Sequence[_Output]) -> dict[str, list[int]]:
    """All tokens, where we wrote the rows. In other tools' files, `total_tokens` counts the prompt too."""
    stated = [output.row.find(["total_tokens"]) if output.row.solved else "" for output in outputs]
    return {"total_tokens": list(map(int, stated))} if all(map(str.isdecimal, stated)) else {}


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


def _by_problem(name: str, outputs: Sequence[_Output]) -> dict[tuple[str, ...], int]:
    """Each problem's place. A row with no question is known by its id, or else by that place."""
    places: dict[tuple[str, ...], int] = {}
    for at, (row, _, golds) in enumerate(outputs):
        known_by = question_of(row) if row.values("question") else row.find(["id", "index", "custom_id"]) or str(at)
        if "sample" in row.cells or places.setdefault((known_by, *golds), at) != at:
            raise row.error(f"`{name}` has this problem more than once; --against needs one output for each")
    return places


def _against(
    name: str, groups: Mapping[str, Sequence[_Output]], measures: Mapping[str, Measures]
) -> dict[str, dict[str, dict[str, float]]]:
    if name not in groups:
        raise UserError(f"--against names no row; use {' or '.join(f'`{own}`' for own in groups)}")
    wanted, found = _by_problem(name, groups[name]), {}
    if len(wanted) < 2:
        raise UserError("--against needs two problems or more")
    for other, outputs in groups.items():
        if (places := _by_problem(other, outputs)).keys() != wanted.keys():
            raise UserError(
                f"`{other}` and `{name}` have only {len(places.keys() & wanted.keys())} problems in common, "
                f"of {len(places)} and {len(wanted)}; --against needs the same questions and answers in both"
            )
        in_order = {key: [own[places[problem]] for problem in wanted] for key, own in measures[other].items()}
        found[other] = changes(in_order, measures[name])
    return found


def score_files(
    files: Mapping[Path, Sequence[Row]], tokenizer: str | None, cap: int | None, style: str, against: Sequence[str] = ()
) -> str:
    vocabulary = Vocabulary(Model(tokenizer)) if tokenizer else None
    groups: dict[str, list[_Output]] = {}
    for file, rows in files.items():
        name = file.name if [other.name for other in files].count(file.name) == 1 else str(file)
        groups |= _grouped(name, rows, bool(vocabulary))
    cells: dict[str, Cell] = {}
    measures: dict[str, Measures] = {}
    original = 0.0
    for name, outputs in groups.items():
        counts, verdicts = _counts(outputs, vocabulary), _verdicts(outputs)
        measures[name] = {"accuracy": verdicts, "tokens": counts, **(_totals(outputs) if against else {})}
        original = original or fmean(counts)
        cells[name] = summarise(verdicts, counts, original)
        cells[name] |= flagged([own.golds for own in outputs], [own.text for own in outputs])
    for strength in ("High", "Mid", "Low") if cap else ():
        limit = truncation_limit(cap or 0, strength)
        cells[f"Truncation, {strength}"] = _truncated(next(iter(groups.values())), limit, vocabulary, original)
    compared = {name: _against(name, groups, measures) for name in against}
    if style == "json":
        for name, found in compared.items():
            for other, own in found.items():
                cells[other].setdefault("against", {})[name] = own
        return json.dumps(cells, indent=2) + "\n"
    table = [{"Outputs": name, "Problems": cell["problems"]} | figures(cell) for name, cell in cells.items()]
    notes = ["From and To bound the accuracy's 95% Wilson interval. CR is against the first row."]
    notes += ["Truncation's accuracy needs --tokenizer."] if cap and not vocabulary else []
    if any("sample" in output.row.cells for outputs in groups.values() for output in outputs):
        notes.append("Each of a problem's outputs counts as a problem, so the interval is too narrow.")
    return renderings([Table("Scores", table, notes), *(changes_table(*own) for own in compared.items())])[style]
