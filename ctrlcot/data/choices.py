"""Multiple choice: a row's options, and which of them its answer means."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from string import ascii_uppercase, digits
from typing import Any

from ctrlcot.data.columns import plain
from ctrlcot.data.fields import Row, blank, tidy
from ctrlcot.data.layouts import structured
from ctrlcot.data.numbers import in_plain_digits

INDEXES = {"index0": 0, "index1": 1}
_OPTION_COLUMN = re.compile(r"(?:option|choice)([a-j\d])|(?:op|answer)?([a-j])")
_LABEL = re.compile(r"(?:^|(?<=[\s,;|]))\(?([A-Ja-j]) ?[).:]")
_LABELLED = re.compile(r"(?:option )?\(?(\w)(?:[).:]\s*(.*))?", re.IGNORECASE | re.DOTALL)


@lru_cache(maxsize=256)
def _option_columns(keys: tuple[str, ...]) -> list[str]:
    """Columns such as `A`, `option_a` or `choice1`, in order. A bare `a` and `b` are more likely two operands."""
    marked = {found[1] or found[2]: key for key in keys if (found := _OPTION_COLUMN.fullmatch(plain(key)))}
    runs = ([marked[mark] for mark in takewhile(marked.get, marks)] for marks in ("abcdefghij", digits, digits[1:]))
    return next((run for run in runs if len(run) > 1 and run != ["a", "b"]), [])


def _listed_in_text(text: str) -> list[str]:
    """Options written in one cell: each after its letter, or one a line, or with bars between them."""
    labels: list[re.Match[str]] = []
    for label in _LABEL.finditer(text):
        if label[1].upper() == ascii_uppercase[len(labels)]:
            labels.append(label)
    if len(labels) < 2 or labels[0].start():
        return re.split(r"\n" if "\n" in text else r"\|" if text.count("|") > 2 else r" \| ", text)
    ends = [label.start() for label in labels[1:]] + [len(text)]
    return [text[label.end() : end].strip(" \n,;|") for label, end in zip(labels, ends, strict=True)]


def _labelled(row: Row, name: str, listed: Any) -> dict[str, Any]:
    if isinstance(listed, str):
        parts = _listed_in_text(listed.strip())
        return dict(zip(ascii_uppercase, parts, strict=False)) if len(parts) > 1 else {"": listed}
    if isinstance(listed, dict) and isinstance(listed.get("text"), list):
        return dict(zip(listed.get("label") or ascii_uppercase, listed["text"], strict=False))
    if isinstance(listed, dict):
        return listed
    if not isinstance(listed, list) or len(listed) > len(ascii_uppercase):
        raise row.error(f"`{name}` is not a list of up to 26 options; correct it, or ignore it with --column choices=")
    return dict(
        (item.get("label", letter), item["text"]) if isinstance(item, dict) and "text" in item else (letter, item)
        for letter, item in zip(ascii_uppercase, listed, strict=False)
    )


def choices_of(row: Row) -> dict[str, str]:
    """A multiple-choice row's options by label. Options that cannot be told apart are all under the label ""."""
    given = row.values("choices")
    if "choices" in row.columns.named and len(given) != 1:
        options = dict(zip(ascii_uppercase, row.given("choices").values(), strict=False))
    elif given and "usage" not in row.cells:  # The `choices` of an API's response are its outputs.
        name, listed = next(iter(given.items()))
        options = _labelled(row, name, structured(listed))
    else:
        columns = _option_columns(tuple(row.cells))
        options = {letter: row.cells[key] for letter, key in zip(ascii_uppercase, columns, strict=False)}
    if not options:
        return {}
    texts = {str(label).upper(): tidy(row.text("choices", text)) for label, text in options.items() if not blank(text)}
    # Options may bring their own letters, as in "A)21".
    own = {label: _LABEL.match(text) for label, text in texts.items()}
    if all(found and found[1].upper() == label for label, found in own.items()):
        return {label: texts[label][found.end() :].strip() for label, found in own.items() if found}
    return texts


def readings(answer: str, choices: dict[str, str]) -> dict[str, str]:
    """The option that an answer means if it is read as a label, as an option's text, or as an index."""
    if not choices or "" in choices:
        return {}
    text, labels, found = tidy(in_plain_digits(answer)), list(choices), {}
    match = _LABELLED.fullmatch(text)
    if match and (label := match[1].upper()) in choices and match[2] in (None, "", choices[label]):
        found["label"] = label
    same = [label for label, own in choices.items() if in_plain_digits(own).casefold() == text.casefold()]
    if len(same := [label for label in same if choices[label] == answer] or same) == 1:
        found["exact"] = same[0]
    for reading, first in INDEXES.items() if text.isdecimal() and len(text) < 3 else ():
        if 0 <= int(text) - first < len(labels):
            found[reading] = labels[int(text) - first]
    return found


def best_readings(column: Iterable[tuple[str, dict[str, str]]]) -> list[str]:
    """The ways of reading that fit the most answers of a column. One 0 shows that an index counts from 0."""
    fits = Counter(reading for answer, choices in column for reading in readings(answer, choices))
    best = [reading for reading, count in fits.items() if count == max(fits.values())]
    return ["label"] if "label" in best else best


def label_or_text(answer: str, choices: dict[str, str]) -> str:
    """The answer of a worked solution, which is never an index."""
    found = readings(answer, choices)
    return found.get("label") or found.get("exact") or answer


def meanings(row: Row, answer: str, choices: dict[str, str], best: list[str]) -> set[str]:
    """The labels of the options that an answer could mean, under its column's best readings."""
    notation, found = row.columns.notation, readings(answer, choices)
    if "" in choices:
        if answer.isdecimal() and notation != "exact":
            raise row.error("the answer could be an index, and the options cannot be told apart; give them as a list")
        return {answer}
    if notation in ("exact", *INDEXES):
        best = [notation]
    elif INDEXES.keys().isdisjoint(best):
        # Labels and texts can be mixed in one column. An index cannot be mixed with either.
        best = [reading for reading in (*best, "label", "exact") if reading in found][:1]
    if labels := {found[reading] for reading in best if reading in found}:
        return labels
    raise row.error(
        f"the answer `{answer[:40]}` is none of the row's options; give its letter, "
        "or leave the options out with --column choices="
    )
