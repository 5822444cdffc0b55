"""The test, validation, D_A and D_B splits."""

import re
import unicodedata
from collections.abc import Sequence

from ctrlcot.config import Dataset
from ctrlcot.console import UserError, say
from ctrlcot.data.problems import load_problems
from ctrlcot.data.questions import without_system_prompt
from ctrlcot.store.digest import draw
from ctrlcot.task import Problem

HELD_OUT_SHARE = 0.2
_STYLES = {"'": "\u2018\u2019\u201a\u02bc\u2032\xb4", '"': "“”„«»", "-": "\u2010\u2011\u2012–—−"}
_MARKS = {ord(mark): plain for plain, marks in _STYLES.items() for mark in marks}
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufe0f\ufeff]")
# NFKC alone would make 2² the same as 22.
_RAISED = re.compile("[²³¹\u2070-\u207f]+")


def _wording(problem: Problem) -> str:
    return "".join(problem.question.split())


def _folded(text: str) -> str:
    """A question without its case, spacing, styles of punctuation and Unicode forms."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", _RAISED.sub(r"^\g<0>", text).translate(_MARKS)))
    return "".join(text.casefold().replace("`", "'").split()).rstrip(".?。")


class _Seen:
    """Problems by their question. One with another system prompt is the same problem if it has the same answer."""

    def __init__(self, problems: Sequence[Problem] = ()) -> None:
        self._first = {key: problem for problem in problems for key in self._keys(problem)}

    @staticmethod
    def _keys(problem: Problem) -> list[tuple[str, str]]:
        whole, bare = _folded(problem.question), without_system_prompt(problem.question)
        return [(whole, ""), (whole if bare == problem.question else _folded(bare), problem.gold)]

    def find(self, problem: Problem) -> Problem | None:
        return next(filter(None, map(self._first.get, self._keys(problem))), None)

    def add(self, problem: Problem) -> Problem | None:
        """The earlier problem that this one repeats, if any."""
        found = [self._first.setdefault(key, problem) for key in self._keys(problem)]
        return next((first for first in found if first is not problem), None)


def _refuse_leaks(name: str, held_out: list[Problem], seen: _Seen, kind: str = "test", other: str = "training") -> None:
    if leaked := [(problem, first) for problem in held_out if (first := seen.find(problem))]:
        raise UserError(
            f"{name}: {len(leaked)} {kind} problems are in the {other} data, such as {leaked[0][0].id} "
            f"({leaked[0][1].id}); remove them from one of the two"
        )


def split(
    train: list[Problem], test: list[Problem] | None, dataset: Dataset, validation: list[Problem] | None = None
) -> dict[str, list[Problem]]:
    """Each problem's place follows from the seed and its own text, not from the order of the file."""

    def shuffled(problems: list[Problem]) -> list[Problem]:
        return sorted(problems, key=lambda problem: draw(dataset.seed, _wording(problem)))

    seen, distinct = _Seen(), []
    for problem in train:
        if first := seen.add(problem):
            say(f"{dataset.name}: {problem.id} is left out, because it repeats {first.id}")
        else:
            distinct.append(problem)
    _refuse_leaks(dataset.name, test or [], seen)
    rest = shuffled(distinct)
    if test is None:
        held_out = dataset.test_size or max(1, round(HELD_OUT_SHARE * len(rest)))
        test, rest = rest[:held_out], rest[held_out:]
    if validation is None:
        validation, rest = rest[: dataset.validation_size], rest[dataset.validation_size :]
    else:
        _refuse_leaks(dataset.name, validation, seen, "validation")
        _refuse_leaks(dataset.name, test, _Seen(validation), other="validation")
        validation = shuffled(validation)[: dataset.validation_size]
    if dataset.shortest_first:
        rest.sort(key=lambda problem: len(problem.question) + len(problem.reference))
    rest = rest[: dataset.train_size]
    if len(rest) < 2 or not test:
        raise UserError(
            f"{dataset.name}: {len(distinct)} problems leave {len(rest)} to train on and {len(test)} to test; "
            "add problems, or lower validation_size or test_size"
        )
    return {
        "test": shuffled(test)[: dataset.test_size],
        "validation": validation,
        "a": rest[::2],
        "b": rest[1::2],
    }


def load_splits(dataset: Dataset) -> dict[str, list[Problem]]:
    train = load_problems(dataset.train, "train", dataset.seed)
    test, validation = (
        load_problems(source, part, dataset.seed) if source else None
        for part, source in (("test", dataset.test), ("validation", dataset.validation))
    )
    splits = split(train, test, dataset, validation)
    for name, source in dataset.other_tests.items():
        splits[f"others/{name}"] = problems = load_problems(source, name, dataset.seed)
        _refuse_leaks(name, problems, _Seen([*splits["a"], *splits["b"], *splits["validation"]]))
    return splits
