"""The one reader of users' files: JSON Lines, JSON, CSV, TSV and Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from ctrlcot.console import UserError, first_line

# The usual names of each column, the likeliest first.
ALIASES = {
    "question": ["question", "problem", "prompt", "query", "input"],
    "answer": ["gold", "answer", "final_answer", "ground_truth", "target", "label"],
    "solution": ["solution", "reference", "rationale", "reasoning", "cot", "explanation"],
    "output": ["output", "response", "completion", "model_output", "generation"],
    "level": ["level", "difficulty"],
    "tokens": ["tokens", "cot_tokens", "published_cot_tokens", "cot_length"],
}
_KNOWN = {name for names in ALIASES.values() for name in names}


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


@dataclass(frozen=True)
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, Any]
    from_sheet: bool = False  # A spreadsheet may have written its numbers with decimal commas.

    def find(self, names: Sequence[str]) -> str | None:
        """The text under the first of these names, in any letter case. None if it is absent or null."""
        for name in names:
            found = [key for key in self.cells if _plain(key) == _plain(name)]
            if len(found) > 1:
                raise UserError(f"{self.where}: both `{found[0]}` and `{found[1]}` are given; keep one")
            if found:
                return self._as_text(found[0])
        return None

    def need(self, role: str) -> str:
        if (text := self.find(ALIASES[role])) is None:
            raise self.lacks(ALIASES[role])
        return text

    def lacks(self, names: Sequence[str]) -> UserError:
        given = ", ".join(key for key, value in self.cells.items() if value not in (None, ""))[:120]
        return UserError(f"{self.where}: no value for `{names[0]}` (the row has {given}); add one")

    def with_fields(self, added: dict[str, Any]) -> dict[str, Any]:
        """The cells with these added. One of the same name, in any letter case, is replaced."""
        return {key: value for key, value in self.cells.items() if key in added or _plain(key) not in added} | added

    def _as_text(self, key: str) -> str | None:
        value = self.cells[key]
        if isinstance(value, dict | list):
            raise UserError(f"{self.where}: `{key}` holds a {type(value).__name__}; give text or a number")
        if isinstance(value, float):
            return None if value != value else format(Decimal(repr(value)), "f").removesuffix(".0")
        return None if value is None else str(value).replace("\r\n", "\n")


def _object(where: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise UserError(f"{where}: expected an object with named fields, found {type(value).__name__}")
    return Row(where, value)


def _parse_json(path: Path, text: str, first: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {first + error.lineno - 1}: not valid JSON ({error.msg})") from None


def _json(path: Path, text: str) -> Iterator[Row]:
    """An array of objects, one object, or one object a line. Either suffix is used for all three."""
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text) or re.fullmatch(r"\s*\{.*\s*", text):
        # Not `splitlines`, which also breaks at U+2028.
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield _object(f"{path}, line {number}", _parse_json(path, line, number))
    else:
        value = _parse_json(path, text, 1)
        for number, item in enumerate(value if isinstance(value, list) else [value], 1):
            yield _object(f"{path}, item {number}", item)


def _header(text: str, known: set[str]) -> tuple[int, str] | None:
    """The line that names the most known columns, and its delimiter. Titles may stand above it."""
    candidates = [
        (sum(_plain(cell) in known for cell in next(csv.reader([line], delimiter=mark), [])), -number, mark)
        for number, line in enumerate(text.split("\n", 20)[:20])
        for mark in ",;\t|"
    ]
    matches, number, mark = max(candidates, key=lambda candidate: candidate[:2])
    return (-number, mark) if matches else None


def _delimited(path: Path, text: str, known: set[str]) -> Iterator[Row]:
    csv.field_size_limit(len(text) + 1)
    if not (header := _header(text, known)):
        raise UserError(f"{path}: no header row was found; name the columns, such as `question` and `answer`")
    skipped, mark = header
    reader = csv.reader(io.StringIO(text.split("\n", skipped)[-1]), delimiter=mark, strict=True, skipinitialspace=True)
    line = skipped + 1
    try:
        names = [name.strip() for name in next(reader)]
        if twice := next((name for name in names if name and names.count(name) > 1), None):
            raise UserError(f"{path}, line {line}: the column `{twice}` appears twice; keep one")
        line = skipped + reader.line_num + 1
        for cells in reader:
            where, line = f"{path}, line {line}", skipped + reader.line_num + 1
            if any(cell.strip() for cell in cells[len(names) :]):
                raise UserError(f"{where}: {len(cells)} cells for {len(names)} columns; quote cells that hold {mark!r}")
            if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != names:
                yield Row(
                    where, {name: cell for name, cell in zip(names, cells, strict=False) if name}, from_sheet=True
                )
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: not valid CSV ({error}); check the quotation marks") from None


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        rows = pyarrow.parquet.read_table(path).to_pylist()
    except pyarrow.ArrowException as error:
        raise UserError(f"{path}: not valid Parquet ({first_line(error)})") from None
    return (Row(f"{path}, row {number}", row) for number, row in enumerate(rows, 1))


def read_rows(path: Path, columns: Mapping[Any, Sequence[str]] | None = None) -> list[Row]:
    """`columns` holds any unusual column names, by which a CSV header can then be recognised."""
    suffix = path.suffix.lower()
    if suffix not in (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet"):
        raise UserError(f"{path}: cannot read `{suffix}` files; save it as JSONL, JSON, CSV, TSV or Parquet")
    if not path.is_file():
        raise UserError(f"{path}: there is no such file")
    if suffix == ".parquet":
        rows = list(_parquet(path))
    else:
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UserError(f"{path}, line {line}: the text is not UTF-8; save the file as UTF-8") from None
        known = _KNOWN | {_plain(name) for names in (columns or {}).values() for name in names}
        parsed = _delimited(path, text, known) if suffix in (".csv", ".tsv") else _json(path, text)
        rows = list(parsed) if text.strip() else []
    if not rows:
        raise UserError(f"{path}: the file has no rows")
    return rows
