"""Tables: CSV, TSV and workbooks. The header may stand below titles, or be absent."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from ctrlcot.console import UserError, first_line, say
from ctrlcot.data.columns import Columns, plain
from ctrlcot.data.fields import Row, blank
from ctrlcot.data.layouts import CHATS

_TOP = 20  # The header is looked for in this many rows.
_WORKBOOK = "workbook"
_NUMBER = re.compile(r"[-−(]?[$€£]?\d[\d.,\s]*(?:[eE][-+]?\d+)?[%)]?")
_SUMMARY = re.compile(
    r"(?:(?:grand |sub-?)?totals?|totale|sum|summe|gesamt|average|mean|overall|count|итого|всего|合计|总计|合計)"
    r"[\s:]*(?:\(.*\))?",
    re.IGNORECASE,
)


class Line(NamedTuple):
    number: int
    cells: list[Any]


def _numeric(cell: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(cell).strip()))


def _filled(lines: Iterator[Line]) -> Iterator[Line]:
    return (line for line in lines if not all(map(blank, line.cells)))


def _header(top: Sequence[Line], columns: Columns) -> tuple[int, int]:
    """How many known names the row with the most of them has, and its place. A number names no column."""
    known = {name for name in columns.known | CHATS if not name.isdecimal()}
    counts = [sum(plain(cell) in known for cell in line.cells if isinstance(cell, str)) for line in top]
    return max(counts, default=0), counts.index(max(counts)) if counts else 0


def _unnamed(top: Sequence[Line]) -> list[str]:
    """The roles in a table that has no header, if its shape shows them: that of MGSM, or that of MMLU."""
    rows = [[str(cell).strip() for cell in line.cells] for line in top]
    widths = set(map(len, rows))
    if len(widths) != 1 or not any(len(row[0]) > 8 and not _numeric(row[0]) for row in rows):
        return []
    options = list(ascii_uppercase[: max(0, widths.pop() - 2)])
    if len(rows[0]) == 2 and all(_numeric(row[1]) for row in rows):
        return ["question", "answer"]
    return ["question", *options, "answer"] if len(options) > 1 and all(row[-1] in options for row in rows) else []


def _names(where: str, lines: list[Line], columns: Columns) -> tuple[list[str], list[Line]]:
    """The columns' names, and the rows below them."""
    top = lines[:_TOP]
    matches, at = _header(top, columns)
    numbers = any(name.isdecimal() for names in columns.named.values() for name in names)
    # One known word further down, such as the option `solution`, does not make its row a header.
    if numbers and not (matches > 1 or (matches and at == 0)):
        return [str(number + 1) for number in range(max(len(line.cells) for line in top))], lines
    if names := _unnamed(top):
        say(f"{where} has no header row, so its columns are read as {', '.join(names)}")
        return names, lines
    if not matches:
        first = ", ".join(str(cell)[:20] for cell in top[0].cells)[:80]
        raise UserError(
            f"{where}: no header row with a known name was found (it starts with {first}); name the columns with "
            "--column question=NAME --column answer=NAME or, if there is no header, by number: --column question=1"
        )
    names = [str(name).strip() for name in lines[at].cells]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise UserError(f"{where}: the column `{twice}` appears twice; keep one")
    # Files that were joined end to end repeat their header.
    return names, [line for line in lines[at + 1 :] if [str(cell).strip() for cell in line.cells] != names]


def _split_number(cells: Sequence[str]) -> str | None:
    """The number, such as 1,250, that two neighbouring cells would make if their comma were part of it."""
    for left, right in pairwise(cells):
        if (tail := re.match(r"\d{3}(?!\d)", right)) and (head := re.search(r"(?<![\d.])\d{1,3}\Z", left)):
            return None if left == right else f"{head[0]},{tail[0]}"
    return None


def _refuse_shifts(where: str, names: list[str], lines: list[Line], mark: str, columns: Columns) -> None:
    """A delimiter in a cell without quotation marks moves every later value one column to the right."""
    widths = {len(line.cells) for line in lines}
    solutions = [names.index(name) for name in columns.roles(tuple(names))["solution"]]
    narrowest = min(widths, default=0)
    for number, cells in lines:
        surplus = cells[len(names) :]
        # Where every row ends in one more delimiter than the header, nothing has moved.
        if surplus and (any(surplus) or len(widths) > 1 or (mark == "," and _split_number(cells))):
            raise UserError(
                f"{where} {number}: {len(cells)} cells for {len(names)} columns; quote cells that hold {mark!r}"
            )
        # A row that leaves out its last cells has room for the shift, and so has one with no solution.
        odd = len(cells) > narrowest or any(cells[at].isdecimal() for at in solutions if at < len(cells))
        if odd and mark == "," and (split := _split_number(cells)):
            raise UserError(
                f"{where} {number}: {split} could be one number or two cells; "
                "quote it if it is one, or else give every row all its cells"
            )


def _is_summary(row: Row) -> bool:
    """Whether a row holds only a word such as "Total" and numbers, where a problem would hold more."""
    label = next((name for name, cell in row.cells.items() if not blank(cell)), "")
    if not _SUMMARY.fullmatch(str(row.cells.get(label)).strip()):
        return False
    rest = [cell for name, cell in row.cells.items() if name != label]
    asked = label in row.columns.named.get("question", row.roles["question"])
    return all(blank(cell) or _numeric(cell) for cell in rest) and (asked or any(map(blank, rest)))


def _is_more_header(first: Row, rest: Sequence[Row]) -> bool:
    """Whether the first row holds only short labels, as a row of units does, even above a column of numbers."""
    labels = {name: str(cell) for name, cell in first.cells.items() if not blank(cell)}
    if len(rest) < 2 or any(len(label.split()) > 2 or re.search(r"[\d?\\]", label) for label in labels.values()):
        return False
    # A problem can be as short, as with the gold answer "yes" and the output "yes".
    graded = all(any(name in labels for name in first.roles[role]) for role in ("answer", "output"))
    if graded and not all(label[0] in "([" for label in labels.values()):
        return False
    return any(all(_numeric(row.cells.get(name)) for row in rest) for name in labels)


def _rows(where: str, unit: str, lines: list[Line], mark: str, columns: Columns) -> Iterator[Row]:
    if not lines:
        return
    names, lines = _names(where, lines, columns)
    if mark != _WORKBOOK:
        _refuse_shifts(f"{where}, {unit}", names, lines, mark, columns)
    named = ((number, {name: cell for name, cell in zip(names, own, strict=False) if name}) for number, own in lines)
    rows = [Row(f"{where}, {unit} {number}", cells, columns, mark) for number, cells in named]
    if rows and _is_more_header(rows[0], rows[1:_TOP]):
        say(f"{rows.pop(0).where}: left out, because it holds only units or more of the header")
    for row in rows:
        if _is_summary(row):
            say(f"{row.where}: left out, because it is a row of totals")
        else:
            yield row


def _lines(text: str, mark: str, **dialect: Any) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True, **dialect)
    number = 1
    try:
        for cells in reader:
            yield Line(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {number}: not valid CSV ({error})") from None


def delimited(path: Path, text: str, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(len(text) + 1)

    def fit(mark: str) -> tuple[bool, int, bool]:
        top = list(islice(_filled(_lines(text, mark)), _TOP))
        widths = {len(line.cells) for line in top}
        return bool(_unnamed(top)), _header(top, columns)[0], len(widths) == 1 and widths != {1}

    mark = max("\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|", key=fit)
    try:
        lines = list(_filled(_lines(text, mark, strict=True)))
    except csv.Error as error:
        # Many programs write TSV with no quoting at all. Every line then has the same number of tabs.
        lines = list(_filled(_lines(text, mark, quoting=csv.QUOTE_NONE)))
        if mark != "\t" or len({len(line.cells) for line in lines}) > 1:
            raise UserError(f"{path}, {error}; check the quotation marks") from None
    return _rows(str(path), "line", lines, mark, columns)


def workbook(path: Path, columns: Columns) -> Iterator[Row]:
    """The one visible sheet that holds the table. The others may hold notes."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def cell(value: Any) -> Any:
        """A workbook stores every number as a float, of which a spreadsheet shows 15 digits."""
        if not isinstance(value, float):
            return value
        return int(value) if value.is_integer() else float(f"{value:.15g}")

    sheets = {}
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for sheet in book.sheets_metadata:
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                    table = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    grid = enumerate(table.to_python(), (table.start or (0, 0))[0] + 1)
                    sheets[sheet.name] = list(_filled(Line(number, list(map(cell, row))) for number, row in grid))
    except CalamineError as error:
        raise UserError(f"{path}: not a valid workbook ({first_line(error)}); save it again") from None
    matches = {name: _header(lines[:_TOP], columns)[0] for name, lines in sheets.items() if lines}
    tables = [name for name, count in matches.items() if count >= min(2, max(matches.values()))]
    if len(tables) > 1:
        raise UserError(f"{path}: the sheets `{tables[0]}` and `{tables[1]}` could both be meant; hide all but one")
    return _rows(str(path), "row", sheets[tables[0]] if tables else [], _WORKBOOK, columns)
