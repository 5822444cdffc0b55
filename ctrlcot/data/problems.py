"""Problems from the hub, from a file or from the generator, in one form."""

import os
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from ctrlcot.config import DataSource
from ctrlcot.console import UserError, first_line, say
from ctrlcot.data.rows import ALIASES, Row, read_rows
from ctrlcot.data.synthetic import synthetic
from ctrlcot.grading.extract import boxed_answer
from ctrlcot.task import Problem

Columns = Mapping[Any, Sequence[str]]

# Calculator notes and the answer line (GSM8K), and diagram source (MATH).
_NOT_REASONING = re.compile(r"<<[^<>\n]*>>|^####[^\n]*\Z|\[asy\].*?\[/asy\]", re.DOTALL | re.MULTILINE)


def _text(row: Row, role: str, columns: Columns) -> str:
    """Several columns mapped to one role are joined, as SVAMP's Body and Question are."""
    parts = [row.find([name]) for name in columns[role]] if role in columns else [row.find(ALIASES[role])]
    if role in columns and None in parts:
        raise row.lacks([columns[role][parts.index(None)]])
    return " ".join((part or "").strip() for part in parts).replace("\xa0", " ").strip()


def _choices(row: Row) -> dict[str, str]:
    """A multiple-choice row's options by letter: from a list, or from columns named A, B and so on."""
    listed = next((value for key, value in row.cells.items() if key.lower() in ("choices", "options") and value), None)
    if isinstance(listed, list):
        return dict(zip(ascii_uppercase, map(str, listed), strict=False))
    if isinstance(listed, dict):
        pairs = zip(listed["label"], listed["text"], strict=True) if "text" in listed else listed.items()
        return {str(letter): str(text) for letter, text in pairs}
    if listed:
        return {"": str(listed)}
    found = ((letter, row.find([letter, f"option_{letter}", f"choice_{letter}"])) for letter in ascii_uppercase)
    lettered = {letter: str(text) for letter, text in takewhile(lambda option: option[1], found)}
    return lettered if len(lettered) > 2 else {}


def question_of(row: Row, columns: Columns) -> str:
    if not (question := _text(row, "question", columns)):
        raise row.lacks(columns.get("question") or ALIASES["question"])
    if row.from_sheet and re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", question):
        raise UserError(f"{row.where}: this looks like a row of totals, not a problem; remove it")
    return "\n".join([question, *(f"{letter}. {text}" if letter else text for letter, text in _choices(row).items())])


def _letter(row: Row, answer: str) -> str:
    """The answer as the letter of its option, where the row has options."""
    choices = _choices(row)
    if not choices or "" in choices:
        return answer
    if answer.strip("()").upper() in choices:
        return answer.strip("()").upper()
    letters = [letter for letter, text in choices.items() if text.strip() == answer]
    if len(letters) != 1 or (answer.isdecimal() and int(answer) <= len(choices)):
        raise UserError(f"{row.where}: it is not clear which option the answer `{answer[:40]}` means; give its letter")
    return letters[0]


def _in_plain_digits(answer: str) -> str:
    """A number as spreadsheets and word processors leave it: 1.25E+03, −5, or in another script's digits."""
    number = answer.replace("−", "-").replace("–", "-")
    return format(Decimal(number), "f") if re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d\d?)?", number) else answer


def answer_and_solution(row: Row, columns: Columns) -> tuple[str, str]:
    """The gold answer, which may have to be read out of a worked solution. It is "" if its box is empty."""
    answer, solution = _text(row, "answer", columns), _text(row, "solution", columns)
    worked = answer or solution
    if "\\boxed" in worked or "\\fbox" in worked:
        return boxed_answer(worked) or "", solution or worked
    if "####" in worked:
        return worked.rpartition("####")[2].strip(), solution or worked
    if not answer:
        raise row.lacks(columns.get("answer") or ALIASES["answer"][1:])
    if row.from_sheet and re.fullmatch(r"-?\d+,\d{1,2}", answer):
        raise UserError(
            f"{row.where}: the answer {answer} could be a decimal or a list; "
            f"write {answer.replace(',', '.')} or {answer.replace(',', ', ')}"
        )
    if row.from_sheet and re.fullmatch(r"\([\d.]+\)|[\d.]+-", answer):
        raise UserError(
            f"{row.where}: the answer {answer} could be a negative number; write it with or without a minus"
        )
    return _letter(row, _in_plain_digits(answer)), solution


def gold_of(row: Row) -> str:
    if not (gold := answer_and_solution(row, {})[0]):
        raise UserError(f"{row.where}: the gold answer is empty; add one")
    return gold


def _tidy(gold: str) -> str:
    """025, 25.0 and 25 are one answer, and would otherwise be shown to the model as three."""
    number = re.fullmatch(r"(-?)0*(\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.0+)?", gold, re.ASCII)
    return number[1] + number[2].replace(",", "") if number else gold


def problems_from(rows: Sequence[Row], part: str, columns: Columns, skipped: int = 0) -> list[Problem]:
    problems = []
    for number, row in enumerate(rows, skipped + 1):
        question = question_of(row, columns)
        gold, solution = answer_and_solution(row, columns)
        if not gold:
            say(f"{row.where}: left out, because its final answer is empty")
            continue
        level = re.search(r"\d+", row.find(ALIASES["level"]) or "")
        reference = _NOT_REASONING.sub("", solution).strip()
        problems.append(Problem(f"{part}-{number}", question, _tidy(gold), reference, level and int(level[0])))
    return problems


def _hub_rows(source: DataSource) -> list[Row]:
    from datasets import load_dataset

    rows = []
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
        rows += [Row(f"{where}, row {number}", row) for number, row in enumerate(table.to_list(), 1)]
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
    return problems_from(rows[first : last + 1], part, source.columns, first)
