"""Problems from the hub, from a file or from the generator, in one form."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ctrlcot.config import DataSource
from ctrlcot.console import UserError, first_line, say
from ctrlcot.data.answers import golds_of
from ctrlcot.data.columns import Columns
from ctrlcot.data.fields import Row
from ctrlcot.data.questions import question_of
from ctrlcot.data.rows import read_rows
from ctrlcot.data.synthetic import synthetic
from ctrlcot.task import Problem

# Calculator notes and the answer line (GSM8K), and diagram source (MATH).
_NOT_REASONING = re.compile(r"<<[^<>\n]*>>|^####[^\n]*\Z|\[asy\].*?\[/asy\]", re.DOTALL | re.MULTILINE)


def _level(row: Row) -> int | None:
    found = re.search(r"\d+", next((row.text(*item) for item in row.values("level").items()), ""))
    return int(found[0]) if found else None


def _problems(rows: Sequence[Row], part: str, skipped: int) -> list[Problem]:
    problems = []
    questions = [question_of(row) for row in rows]
    for number, (row, question, gold) in enumerate(zip(rows, questions, golds_of(rows), strict=True), skipped + 1):
        if not gold.answers:
            say(f"{row.where}: left out, because its final answer is empty")
            continue
        reference = _NOT_REASONING.sub("", gold.solution).strip()
        problems.append(
            Problem(f"{part}-{number}", question, gold.answers[0], reference, _level(row), gold.answers[1:])
        )
    return problems


def _hub_rows(source: DataSource) -> list[Row]:
    from datasets import load_dataset

    rows, columns = [], Columns(source.columns)
    configs: Sequence[str | None] = source.configs or [None]
    for config in configs:
        where = " ".join(filter(None, [source.hub, config, source.split]))
        try:
            table = load_dataset(source.hub, config, split=source.split, revision=source.revision)
        except (OSError, ValueError) as error:
            raise UserError(
                f"data set {where} could not be loaded ({first_line(error)}); "
                "check the name and the network, or set CTRLCOT_DATA_DIR to a local copy"
            ) from None
        rows += [Row(f"{where}, row {number}", row, columns) for number, row in enumerate(table.to_list(), 1)]
    return rows


def local_file(source: DataSource) -> Path | None:
    """The file that a source is read from, if any. CTRLCOT_DATA_DIR stands in for the hub."""
    mirror = os.environ.get("CTRLCOT_DATA_DIR")
    if mirror and source.mirror:
        return Path(mirror, source.mirror)
    return Path(source.file) if source.file else None


def load_problems(source: DataSource, part: str, seed: int) -> list[Problem]:
    if source.synthetic:
        return synthetic(source.synthetic, seed)
    file = local_file(source)
    rows = read_rows(file, source.columns) if file else _hub_rows(source)
    first, last = source.rows or (0, len(rows) - 1)
    if last >= len(rows):
        raise UserError(f"{file or source.hub} has rows 0 to {len(rows) - 1}, and `rows` ends at {last}; lower it")
    return _problems(rows[first : last + 1], part, first)
