"""The one reader of users' files: JSON Lines, JSON, CSV, TSV, Parquet and workbooks."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctrlcot.console import UserError, first_line
from ctrlcot.data.columns import Columns, plain
from ctrlcot.data.fields import Row
from ctrlcot.data.layouts import is_chat
from ctrlcot.data.sheets import delimited, workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", *_WORKBOOKS)
_SPACE = re.compile(r"\s*")


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule would silently keep the last of two values."""
    if len(fields := dict(pairs)) < len(pairs) and (twice := [key for key, value in pairs if value != fields[key]]):
        raise ValueError(f"`{twice[0]}` is given twice")
    return fields


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each of the values that follow one another in the text, with the line on which it starts."""
    decoder, line, start, end = json.JSONDecoder(object_pairs_hook=_fields), 1, 0, 0
    while (end := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # The parser notices that a line was cut short only on the next one.
            line += text[start : error.pos].rstrip().count("\n")
            cause = "it allows no comments" if text.startswith(("//", "/*", "#"), error.pos) else error.msg
            raise UserError(f"{path}, line {line}: not valid JSON ({cause}); correct it") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}, line {line}: not valid JSON ({first_line(error)}); correct it") from None
        yield line, value


def _items(whole: Any, columns: Columns) -> list[Any] | None:
    """The rows in a file's only value: an array, an array inside an object, or an array for each column."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else None
    lists = {key: own for key, own in whole.items() if isinstance(own, list) and own and not is_chat(own)}
    known = [key for key in whole if plain(key) in columns.known]
    if known and len(lists) == len(whole) and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*whole.values(), strict=True)]
    tables = [own for own in lists.values() if isinstance(own[0], dict)]
    return tables[0] if len(tables) == 1 and all(whole[key] is tables[0] for key in known) else None


def _json(path: Path, text: str, columns: Columns) -> Iterator[Row]:
    values = [(f"line {line}", value) for line, value in _json_values(path, text)]
    # The one line of a JSON Lines file is a row, unless it is an array.
    whole = len(values) == 1 and (path.suffix.lower() == ".json" or isinstance(values[0][1], list))
    if whole and (items := _items(values[0][1], columns)) is not None:
        values = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    for place, value in values:
        cells = {"messages": value} if is_chat(value) else value
        if not isinstance(cells, dict):
            raise UserError(f"{path}, {place}: expected an object with named fields, found {type(value).__name__}")
        # lm-evaluation-harness logs each problem once for each of the task's filters, with the same outputs.
        if "resps" not in cells or cells.get("filter") == values[0][1].get("filter"):
            yield Row(f"{path}, {place}", cells, columns)


def _parquet(path: Path, columns: Columns) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        rows = pyarrow.parquet.read_table(path).to_pylist()
    except pyarrow.ArrowException as error:
        raise UserError(f"{path}: not valid Parquet ({first_line(error)})") from None
    return (Row(f"{path}, row {number}", row, columns) for number, row in enumerate(rows, 1))


def _text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: the text is not UTF-8; save the file as UTF-8") from None
    # A file that was copied from a chat or a README may have its code fence.
    return text[text.find("\n") :].rstrip().removesuffix("```") if text.startswith("```") else text


def _joined(rows: Sequence[Row], others: Sequence[Row]) -> Iterator[Row]:
    """A batch's outputs come back in any order, with only the `custom_id` of their requests."""
    by_id: dict[str, Row] = {}
    for other in others:
        key = other.find(["custom_id"])
        if not key or by_id.setdefault(key, other) is not other:
            raise other.error("--join needs a `custom_id` that no other row has; add one")
    for row in rows:
        if not (match := by_id.get(row.find(["custom_id"]))):
            raise row.error("no row of the file given with --join has this row's `custom_id`; add one")
        yield replace(row, cells=match.cells | row.cells, sheet=row.sheet or match.sheet)


def read_rows(path: Path, named: Mapping[Any, Sequence[str]] | None = None, join: Path | None = None) -> list[Row]:
    """`named` holds what `--column` says. The rows of `join` add their columns to those with the same `custom_id`."""
    suffix, columns = path.suffix.lower(), Columns(named)
    if suffix not in SUFFIXES:
        raise UserError(f"{path}: cannot read `{suffix}` files; save it as JSONL, JSON, CSV, TSV, Parquet or XLSX")
    if not path.is_file():
        raise UserError(f"{path}: there is no such file")
    if suffix in (".parquet", *_WORKBOOKS):
        rows = list((workbook if suffix in _WORKBOOKS else _parquet)(path, columns))
    else:
        rows = list((delimited if suffix in (".csv", ".tsv") else _json)(path, _text(path), columns))
    if not rows:
        raise UserError(f"{path}: the file has no rows")
    return list(_joined(rows, read_rows(join, named))) if join else rows
