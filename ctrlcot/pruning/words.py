"""Words: the units that are labelled, scored, and kept or dropped."""

import re
from collections.abc import Iterable

Span = tuple[int, int]

NUMBER = r"(?:\d{1,3}(?:,\d{3}(?!\d))++|\d++)(?:\.\d++)?"
# A <think> tag, a LaTeX command or escape, a whole number, a run of letters, or any other single mark.
_WORD = re.compile(rf"</?think>|\\[a-zA-Z]++|\\\S|{NUMBER}|[^\W\d_]++(?:['’][a-z]++)?|\S")
# Mathematics in LaTeX's delimiters. Between dollar signs, Pandoc's rule tells a formula from two prices.
DELIMITED = re.compile(
    r"\\\(.{1,2000}?\\\)|\\\[.{1,2000}?\\\]|\$\$.{1,2000}?\$\$|(?<!\\)\$(?!\s)[^$\n]+(?<![\s\\])\$(?!\d)", re.DOTALL
)
THINK_TAG = re.compile(r"(\n?</?think>\n*)")
_COMMANDS = ("times", "cdot", "div", "frac", "sqrt", "pm", "le", "ge", "leq", "geq", "neq")
OPERATORS = frozenset([*"+-−*/×÷=<>≤≥≠^%", *(f"\\{name}" for name in _COMMANDS)])


def spans(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text)]


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def join(text: str, kept: Iterable[Span]) -> str:
    """The kept spans, sliced from the original. A gap becomes white space, so 3-4 never becomes 34."""
    pieces: list[str] = []
    previous = None
    for start, end in kept:
        if previous is not None:
            gap = text[previous:start]
            pieces.append(gap if not gap.strip() else "\n" if "\n" in gap else " ")
        pieces.append(text[start:end])
        previous = end
    return "".join(pieces)
