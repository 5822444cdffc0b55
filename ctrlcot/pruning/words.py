"""Words: the units that are labelled, scored, and kept or dropped."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import regex

Span = tuple[int, int]

# The libraries that decide where a word ends. They belong in the key of every stored result that is indexed by word.
LIBRARIES = ["regex", "icu4py"]
NUMBER = r"(?:\d{1,3}(?:,\d{3}(?!\d))++|\d++)(?:\.\d++)?"
# A letter of a script that puts no spaces between words. The last class holds Thai, Lao, Khmer and Burmese.
SPACELESS = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]&&\p{L}]"
# What belongs to the character before it: accents, vowel signs, joiners and soft hyphens.
ATTACHED = r"[[\p{M}\p{Cf}]--\u200b]"
_LETTER = rf"[[\p{{L}}\p{{Nl}}\p{{No}}]--{SPACELESS}]"
# The marks with which models open and close their thinking, and their other control tokens with any role or channel.
MARK = (
    r"(?i:</?(?:[a-z]+:)?(?:think|thinking|thought|reasoning|answer)>|\[/?think\]|◁/?think▷|<(?:start|end)_of_turn>)"
    r"|<\|(?:start|channel)\|>[a-z]++|<\|channel>[a-z]*+|<channel\|>|<[|\uff5c][\w▁]{2,}+[|\uff5c]>"
)
THINK_TAG = regex.compile(rf"(\n?(?:{MARK})\n*)")
# A mark, a LaTeX command or escape, a whole number, a run of letters, or any other single character as it is seen.
_WORD = regex.compile(
    rf"(?V1){MARK}|\\[a-zA-Z]++|\\(?!{MARK})[^\s\p{{L}}]{ATTACHED}*+|{NUMBER}{ATTACHED}*+"
    rf"|(?P<spaceless>(?:{SPACELESS}{ATTACHED}*+)++)"
    rf"|(?:{_LETTER}{ATTACHED}*+)++(?:['’](?:\p{{Ll}}{ATTACHED}*+)++)?|(?![\s\x1c-\x1f])\X"
)
# A dictionary breaks up names that it lacks. It must not part a Thai or Lao vowel from its letter, or split katakana.
_INSIDE = regex.compile(
    rf"(?V1)(?<=\p{{Logical_Order_Exception}})|(?=[{ATTACHED}ะาำະາຳ々\p{{Line_Break=CJ}}])"
    r"|(?<=[\p{Katakana}ー])(?=\p{Katakana})"
)
# The rest of a line, as far as a dollar sign or a word that is neither a command nor in braces.
NO_PROSE = r"(?:\\(?:[a-zA-Z]++|.)|\{[^{}$\n]*+\}|(?!\p{L}{3})[^$\n])*+"
# Mathematics in LaTeX's delimiters. An opening that is never closed ends at the next one, and is no formula.
DELIMITED = regex.compile(
    r"(?<!\\)\\\((?:[^\\]|\\[^()])*+\\\)|(?<!\\)\\\[(?:[^\\]|\\[^\[\]])*+\\\]"
    r"|\$\$\s*+(?:(?!\$\$|\n\s*\n)[\s\S])++\s*+\$\$"
    # Pandoc's rule tells a formula from two prices. Between padded dollar signs, a formula has no words of prose.
    r"|(?<!\\)\$(?!\s)(?:[^$\n\\]|\\.)++(?<!\s)\$(?!\d)"
    rf"|(?<!\\)\$ {NO_PROSE}\$(?!\d)"
)
_COMMANDS = ("times", "cdot", "div", "frac", "sqrt", "pm", "le", "ge", "leq", "geq", "neq")
OPERATORS = frozenset([*"+-−*/×÷=<>≤≥≠^%", *(f"\\{name}" for name in _COMMANDS)])


def _by_dictionary(run: str, start: int) -> Iterator[Span]:
    """The words of a run with no spaces, as ICU's dictionaries divide it."""
    from icu4py.breakers import WordBreaker

    inside = {match.start() for match in _INSIDE.finditer(run)} - {0, len(run)}
    return pairwise(start + at for at in accumulate(map(len, WordBreaker(run, "und")), initial=0) if at not in inside)


def spans(text: str) -> list[Span]:
    found: list[Span] = []
    for match in _WORD.finditer(text):
        found += _by_dictionary(match[0], match.start()) if match["spaceless"] else [match.span()]
    return found


def words(text: str) -> list[str]:
    return [text[start:end] for start, end in spans(text)]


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
