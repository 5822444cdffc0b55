"""Grading many outputs, each in bounded time."""

import multiprocessing
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from ctrlcot.console import UserError
from ctrlcot.grading.extract import extract_answer
from ctrlcot.model import hardware

TIMEOUT_SECONDS = 5.0
_DECIMAL = re.compile(r"-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?", re.ASCII)
_DECOR = re.compile(r"\.$|^\\?\$(?=[\d.,]+$)")
_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mbox)\s*\{([^{}]*)\}")
_CHOICE = re.compile(r"\(?([A-J])\)?")
_CHOSEN = re.compile(r"(?:[Oo]ption )?\(?([A-Ja-j])(?:$|[).:](?! ?(?:and|or|,)? ?\(?[A-J](?:$|\))))")
_PLAIN = re.compile(r"[^\W\d_][\w '’,.&-]*")
_A_WORD = re.compile(r"(?<![\w-])(?:[^\W\d_]{3}|[Nn]o$)|[^\W\x00-\u03ff]")
_SELF_CHECK = [
    (r"\frac{\sqrt{8}}{2}", r"\sqrt{2}", True),
    ("(x+1)^2", "x^2+2x+1", True),
    ("x+1", "x+2", False),
]


class Verdict(NamedTuple):
    correct: bool
    timed_out: bool = False


@cache
def self_check() -> None:
    """With a mismatched ANTLR runtime, the LaTeX parser would quietly make every comparison false."""
    try:
        from ctrlcot.grading.symbolic import equivalent

        sound = all(equivalent(gold, answer) == expected for gold, answer, expected in _SELF_CHECK)
    except Exception:
        sound = False
    if not sound:
        raise UserError(
            "the grader failed its self-check, so LaTeX cannot be compared; "
            "reinstall math-verify and antlr4-python3-runtime at the versions in requirements/"
        )


def _bare(answer: str | None) -> str:
    """Without a closing full stop, or a dollar sign before a number."""
    return _DECOR.sub("", (answer or "").strip())


def _words(text: str) -> str:
    return " ".join(_TEXT.sub(r"\1", text).replace("\\ ", " ").replace("’", "'").strip(" *\"'$.").split())


def _is_verbal(gold: str) -> bool:
    """Whether the gold answer is an option's letter or plain words, not mathematics."""
    words = _words(gold)
    return bool(_CHOICE.fullmatch(words) or (_PLAIN.fullmatch(words) and _A_WORD.search(words)))


def _obvious(gold: str, answer: str) -> bool | None:
    """The verdict where it needs no algebra, as for most outputs."""
    if not (gold and answer):
        return False
    if _DECIMAL.fullmatch(gold) and _DECIMAL.fullmatch(answer):
        return Decimal(gold.replace(",", "")) == Decimal(answer.replace(",", ""))
    if option := _CHOICE.fullmatch(_words(gold)):
        chosen = _CHOSEN.match(_words(answer))
        return bool(chosen and chosen[1].upper() == option[1])
    if _is_verbal(gold):
        # As algebra, "listen" and "silent" would be the same product.
        return _words(gold).casefold() == _words(answer).casefold()
    return True if _words(gold) == _words(answer) else None


def _symbolic(pairs: list[tuple[str, str]]) -> list[Verdict]:
    from pebble import ProcessPool

    self_check()
    from ctrlcot.grading.symbolic import equivalent

    # Forked workers start with the parser loaded, and a stuck one can be killed and replaced.
    workers = min(hardware.cores(), len(pairs), 16)
    with ProcessPool(workers, context=multiprocessing.get_context("fork")) as pool:
        try:
            futures = [pool.schedule(equivalent, pair, timeout=TIMEOUT_SECONDS) for pair in pairs]
            return [
                Verdict(False, isinstance(error, TimeoutError))
                if (error := future.exception())
                else Verdict(future.result())
                for future in futures
            ]
        finally:
            pool.stop()


def grade(golds: Iterable[str | Sequence[str]], outputs: Iterable[str]) -> list[Verdict]:
    """Whether each output ends on its gold answer or, where it has several, on any of them."""
    rows = [
        [
            (_bare(gold), _bare(extract_answer(output, not _is_verbal(gold))))
            for gold in ([given] if isinstance(given, str) else given)
        ]
        for given, output in zip(golds, outputs, strict=True)
    ]
    obvious = {pair: _obvious(*pair) for pairs in rows for pair in pairs}
    verdicts = {pair: Verdict(correct) for pair, correct in obvious.items() if correct is not None}
    if rest := [pair for pair in obvious if pair not in verdicts]:
        verdicts.update(zip(rest, _symbolic(rest), strict=True))
    return [max((verdicts[pair] for pair in pairs), default=Verdict(False)) for pairs in rows]
