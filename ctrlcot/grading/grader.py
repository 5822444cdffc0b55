"""Grading many outputs, each in bounded time."""

import re
from collections.abc import Iterable, Sequence

from ctrlcot.grading.compare import Comparison, worked_out
from ctrlcot.grading.extract import LONGEST, boxed_answer, phrase, reply_of, statement, value
from ctrlcot.grading.pool import Verdict, compare_all, self_check
from ctrlcot.grading.verbal import chosen, could_be, is_verbal, label, option, same_words

__all__ = ["Verdict", "answered", "grade", "self_check"]

Golds = str | Sequence[str]


class _NeedsAlgebra(Exception):
    pass


def _no_algebra(gold: str, answer: str) -> bool:
    raise _NeedsAlgebra


def _each(given: Golds) -> list[str]:
    return [gold.strip() for gold in ([given] if isinstance(given, str) else given) if gold.strip()]


def _obvious(gold: str, answer: str) -> bool | None:
    """The verdict where it needs no algebra, as for most outputs."""
    if gold == answer or not answer or max(len(gold), len(answer)) > LONGEST:
        return gold == answer
    if letter := option(gold):
        return chosen(answer) == letter
    if is_verbal(gold):
        return same_words(gold, answer)
    try:
        return Comparison(_no_algebra)(gold, answer)
    except _NeedsAlgebra:
        return None
    except RecursionError:
        return False


def _unboxed(gold: str, reply: str) -> str:
    """An output that is cut off may end on the very sum that it was asked to work out. That is no answer."""
    answer = value(reply)
    stated = answer == value((statement(reply) or "").partition("\n")[0])
    return answer if stated or len(gold) > LONGEST or worked_out(gold, answer) else ""


def _terms(text: str) -> set[str]:
    """How its words begin, which a plural does not change."""
    return set(re.findall(r"\b[^\W\d_]{3,4}", text.casefold()))


def _pairs(golds: list[str], output: str) -> list[tuple[str, str]]:
    """Each gold answer that is still in question, with the part of the output to compare it to."""
    reply = reply_of(output)
    boxed = boxed_answer(reply)
    words = (boxed or phrase(reply)) if re.search(r"[^\W\d_]", "".join(golds)) else ""
    # An option's text may itself look like a letter with a text, as "E. coli" does.
    if quoted := [gold for gold in golds if words and words.rstrip(".") == gold.rstrip(".")]:
        return [(quoted[0], quoted[0])]
    # Once an output picks a letter, the right text after it cannot make up for the wrong letter.
    letters = {option(gold): gold for gold in golds if option(gold)}
    if letters and (letter := chosen(words[:LONGEST])) is not None:
        texts, given = [gold for gold in golds if not option(gold)], label(words[:LONGEST])
        # The right letter before quite another text, as in "A. negative" for "positive", contradicts itself.
        if letter in letters and texts and given and not _terms(given) & _terms(" ".join(texts)):
            return [(text, given) for text in texts]
        golds = list(letters.values())
    return [(gold, words[:LONGEST] if is_verbal(gold) else boxed or _unboxed(gold, reply)) for gold in golds]


def answered(given: Golds, output: str) -> bool:
    """Whether the output gives anything, right or wrong, that could be an answer of the gold answer's kind."""
    return any(could_be(gold, answer) if is_verbal(gold) else answer for gold, answer in _pairs(_each(given), output))


def grade(golds: Iterable[Golds], outputs: Iterable[str]) -> list[Verdict]:
    """Whether each output ends on its gold answer or, where it has several, on any of them."""
    rows = [_pairs(_each(given), output) for given, output in zip(golds, outputs, strict=True)]
    obvious = {pair: _obvious(*pair) for pair in dict.fromkeys(pair for pairs in rows for pair in pairs)}
    verdicts = {pair: Verdict(correct) for pair, correct in obvious.items() if correct is not None}
    if rest := [pair for pair in obvious if pair not in verdicts]:
        verdicts.update(zip(rest, compare_all(rest), strict=True))
    return [max((verdicts[pair] for pair in pairs), default=Verdict(False)) for pairs in rows]
