"""The gold answers of a file. Some columns can only be understood as a whole, so all rows are read together."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, time, timedelta
from typing import Any, NamedTuple

from ctrlcot.console import say
from ctrlcot.data.choices import INDEXES, best_readings, choices_of, label_or_text, meanings, readings
from ctrlcot.data.columns import plain
from ctrlcot.data.fields import Row, blank, tidy
from ctrlcot.data.layouts import dig, is_chat, replies, structured
from ctrlcot.data.numbers import doubt, in_plain_digits, is_number, shows_decimal_points, with_decimal_point
from ctrlcot.data.outputs import may_be_thinking, outputs_of, own_outputs, reply_of
from ctrlcot.data.worked import is_prose, marked_answer, stated_answer
from ctrlcot.task import after_thinking

_NUMBERED_CLASS = re.compile(r"(\d\d?): ([^\W\d_]{3}\D*)")  # as in "3: Business"
_MISSING = re.compile(r"nan|n/a|null|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_VERDICTS = {"0", "1", "-1", "true", "false", "correct", "incorrect", "right", "wrong"}


class Gold(NamedTuple):
    answers: tuple[str, ...]  # Any of them is right. There are none if the solution's box is empty.
    solution: str


def answer_columns(row: Row) -> dict[str, Any]:
    """The values that could be a row's gold answer, by column."""
    given = row.values("answer")
    # AQuA's `correct` holds a letter. Elsewhere that name holds a verdict.
    if not given and re.fullmatch("[A-J]", letter := row.find(["correct"]).strip()) and choices_of(row):
        return {"correct": letter}
    return given


def _alternatives(row: Row, name: str, value: Any) -> list[str]:
    """A list of texts means any of them. In a spreadsheet, `[1, 2]` is more likely an interval."""
    exact = row.columns.notation == "exact"
    if row.sheet and not exact and isinstance(value, str) and re.match(r"""\s*\[\s*['"]""", value):
        value = structured(value)
    if is_chat(structured(value)):
        with row.located():
            value = [after_thinking(reply) for reply in replies(structured(value))]
    if isinstance(value, dict) and "text" in value:  # SQuAD
        value = value["text"]
    if row.sheet and not exact and isinstance(value, date | time | timedelta):
        raise row.error(
            f"the answer is stored as the date or time {value}, as a spreadsheet also stores 1/2 or 3:4; "
            f"format it as text, or take it as it stands with --column exact={name}"
        )
    return [row.text(name, own).strip() for own in (value if isinstance(value, list) else [value]) if not blank(own)]


def _bare(row: Row, name: str, text: str, points: bool) -> str:
    """An answer that is no option. `points` says that its column is known to have decimal points."""
    if row.columns.notation in INDEXES:
        raise row.error(f"`{name}` is given as an index, but the row has no options; add --column choices=NAME")
    typed = isinstance(row.cells.get(name) or dig(row.cells, name), int | float)
    if row.columns.notation == "decimal_comma":
        text = text if typed else with_decimal_point(text)
    elif row.columns.notation != "exact":
        stands = f"take the column as it stands with --column exact={name}"
        if _MISSING.fullmatch(text):
            raise row.error(f"the answer `{text}` marks a missing value; add one, or {stands}")
        if row.sheet and name and not typed and (cause := doubt(text, row.sheet, points)):
            commas = f"give --column decimal_comma={name} if commas mark decimals, " * ("mark" in cause or "," in text)
            raise row.error(f"the answer {text} {cause}; write it plainly, {commas}or {stands}")
    return tidy(in_plain_digits(text))


class _Column:
    """What all the values in a column of answers show about each."""

    def __init__(self, name: str, cells: list[tuple[str, dict[str, str]]]) -> None:
        self.points = shows_decimal_points(text for text, _ in cells)
        self.verdicts = plain(name) == "label" and all(text.lower() in _VERDICTS and not own for text, own in cells)
        self.readings = best_readings(cells)
        # Real sets have a few answers that are a sentence. More than that makes a column of solutions.
        self.worked = 10 * sum(
            marked_answer(text) is not None or is_prose(text, reply=False) for text, _ in cells
        ) > len(cells)


def _solution(row: Row) -> tuple[str, str]:
    given = {name: tidy(row.text(name, value)) for name, value in row.values("solution").items()}
    if "solution" in row.columns.named:
        return "solution", " ".join(given.values())
    return next(((name, text) for name, text in given.items() if not may_be_thinking(row, name)), ("", ""))


def _copies(row: Row, reply: str) -> bool:
    return (
        not row.solved
        and is_prose(reply, reply=True)
        and any(tidy(own) == reply for _, own in outputs_of(row, whole=False))
    )


def _from_solution(row: Row, texts: dict[str, str], graded: bool) -> tuple[str, str]:
    """The answer of a row that has only worked solutions, and the one that it is from."""
    reply = {name: tidy(row.text(name, value)) for name, value in reply_of(row).items()}
    # An output must never be graded against itself. A short one may equal the reply by being right.
    if graded and reply and (not own_outputs(row) or _copies(row, *reply.values())):
        if not texts:
            raise row.lacks("answer", f"`{next(iter(reply))}` is read as the output, so add `gold`, or add an `output`")
        reply = {}
    for name, text in (texts | reply).items():
        last = after_thinking(text)
        bare = last if is_number(last) or (name in reply and not is_prose(last, reply=True)) else None
        if (
            found := next((own for own in (marked_answer(last), stated_answer(last), bare) if own is not None), None)
        ) is not None:
            return found, text
    if name := next(iter(texts | reply), ""):
        raise row.error(
            f"no final answer is marked in `{name}`; end it with \\boxed{{}} or ####, add a `gold` column, "
            f"or take it whole with --column exact={name}"
        )
    other = next(iter(own_outputs(row)), "") if not graded else ""
    raise row.lacks("answer", other and f"if `{other}` holds the right answer, give --column answer={other}")


def _rival(row: Row, found: dict[str, list[set[str]]], solution: str, graded: bool) -> str | None:
    """A solution's own answer, where the answer's column could be a class, a verdict or a model's answer."""
    final = in_plain_digits(marked_answer(solution) or (solution if is_number(solution) else ""))
    if [*map(plain, found)] == ["label"]:
        return final
    # A solution's box is often dressed up, so only two plain numbers can be said to differ.
    numbers = is_number(final) and all(is_number(own) for answers in found.values() for own in answers[0])
    return final if graded and numbers and not row.solved else None


def _agreed(row: Row, found: dict[str, list[set[str]]]) -> list[str]:
    """The first column's answers, if the other columns agree. An option's index may have several meanings."""

    def forms(answers: list[set[str]]) -> set[str]:
        return {re.sub(r"[\s$]|\.$", "", own).casefold() for each in answers for own in each}

    (first, answers), *others = found.items()
    for name, own in others:
        if forms(answers).isdisjoint(forms(own)):
            raise row.error(
                f"`{first}` ({min(answers[0])[:20]}) and `{name}` ({min(own[0])[:20]}) could both be the gold answer; "
                f"choose with --column answer={first} or --column answer={name}"
            )
        answers = [each & own[0] or each for each in answers]
    if unclear := next((each for each in answers if len(each) > 1), None):
        raise row.error(
            f"the answer could mean option {' or '.join(sorted(unclear))}; give its letter, or say how to read it: "
            f"--column index0={first} counts from 0, index1={first} from 1, and exact={first} is the option's text"
        )
    return [min(each) for each in answers]


def _gold(
    row: Row, given: dict[str, list[str]], choices: dict[str, str], columns: dict[str, _Column], graded: bool
) -> Gold:
    source, solution = _solution(row)
    worked, found = {source: solution} if solution else {}, {}
    for name, texts in given.items():
        column, text = columns[name], texts[0]
        if row.columns.notation != "exact" and not readings(text, choices):
            final = marked_answer(text)
            prose = final is None and is_prose(text, reply=False)
            if prose and not (column.worked or stated_answer(text)):
                say(f"{row.where}: the gold answer reads like a sentence, and an output must match all of it")
            elif prose or final is not None:
                worked, solution = {name: tidy(text)} | worked, solution or tidy(text)
                if final := final or stated_answer(text):
                    found[name] = [{label_or_text(_bare(row, "", final, True), choices)}]
                continue
        if column.verdicts and len(given) == 1 and not (row.solved or "answer" in row.columns.named):
            _refuse_verdict(row, name, source)
        found[name] = [
            meanings(row, own, choices, column.readings) if choices else {_bare(row, name, own, column.points)}
            for own in texts
        ]
    if found and source and "answer" not in row.columns.named and (final := _rival(row, found, solution, graded)):
        found[source] = [{label_or_text(final, choices)}]
    if not found:
        final, text = _from_solution(row, worked, graded)
        if not final:
            return Gold((), text)
        found, solution = {source: [{label_or_text(_bare(row, "", final, True), choices)}]}, solution or text
    answers = _agreed(row, found)
    # An option's text is as right as its label, unless it could be taken for another option.
    spelt = [choices[own] for own in answers if own in choices]
    spelt = [own for own in spelt if own.strip("().").upper() not in choices and [*choices.values()].count(own) == 1]
    spelt += [part for own in answers if (named := _NUMBERED_CLASS.fullmatch(own)) for part in named.groups()]
    solution = solution or next((tidy(row.text(*item)) for item in reply_of(row).items()), "")
    return Gold(tuple(dict.fromkeys(answers + spelt)), solution)


def _refuse_verdict(row: Row, name: str, solution: str) -> None:
    if own_outputs(row) or reply_of(row):
        raise row.error(
            f"`{name}` could be a verdict on the output; if it is the gold answer, give --column answer={name}, "
            f"and if not, --column answer={solution or 'NAME'}"
        )


def settled(rows: Sequence[Row]) -> list[Row]:
    """The rows with their answers as JSON holds them. In a result, nothing would show that `2,375` was a sheet's."""
    given = [row.values("answer") if row.sheet else {} for row in rows]
    given = [
        {name: cell for name, cell in own.items() if isinstance(cell, str) and not cell.isdecimal()} for own in given
    ]
    points = shows_decimal_points(cell.strip() for own in given for cell in own.values())

    def value(row: Row, name: str, cell: str) -> Any:
        if (texts := _alternatives(row, name, cell)) != [text := cell.strip()]:
            return cell if is_chat(structured(cell)) else texts
        commas = row.columns.notation == "decimal_comma" and with_decimal_point(text) != text
        if not (commas or doubt(text, row.sheet, points)) or row.columns.notation == "exact" or choices_of(row):
            return cell
        answer = _bare(row, name, text, points)
        with suppress(ValueError):
            return json.loads(answer)
        return answer

    def cells(row: Row, own: dict[str, Any]) -> dict[str, Any]:
        names = set(map(plain, own))
        return {key: value(row, key, cell) if plain(key) in names else cell for key, cell in row.cells.items()}

    return [replace(row, cells=cells(row, own)) if own else row for row, own in zip(rows, given, strict=True)]


def golds_of(rows: Sequence[Row], graded: bool = False) -> list[Gold]:
    """`graded` says that the rows' outputs will be graded, so that none of them can serve as a solution."""
    choices = [choices_of(row) for row in rows]
    given = [
        {name: texts for name, value in answer_columns(row).items() if (texts := _alternatives(row, name, value))}
        for row in rows
    ]
    cells: dict[str, list[tuple[str, dict[str, str]]]] = defaultdict(list)
    for own, options in zip(given, choices, strict=True):
        for name, texts in own.items():
            cells[name] += [(text, options) for text in texts]
    columns = {name: _Column(name, own) for name, own in cells.items()}
    golds = [_gold(*each, columns, graded) for each in zip(rows, given, choices, strict=True)]
    for row, gold in zip(rows, golds, strict=True) if graded else ():
        if not gold.answers:
            raise row.error("the gold answer is empty; add one")
    return golds
