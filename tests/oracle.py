"""What must not be cut in a text. It uses nothing of the pruner's, so that a fault in the pruner's patterns shows."""

import re
import unicodedata
from functools import cache
from itertools import groupby

_SPACELESS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "IDEOGRAPHIC")
_NUMBER = r"(?:(?<![\w)])[-−])?[$€£√]?\d+(?:[.,:/]\d+|[ \xa0]\d{3}\b)*(?: ?[%°]|[!²³])?"
_TERM = r"(?:\d+(?:\.\d+)?[a-z]?|(?<!['’])\b[b-z]\b)[²³]?"
_PATTERNS = {
    "number": _NUMBER,
    "arithmetic": rf"{_TERM}(?: ?[-+*/×÷=^<>≤≥≈] ?{_TERM})+",
    "formula": r"\\\((?:(?!\\\().)*?\\\)|(?s:\\\[(?:(?!\\\[|</think>).)*?\\\])|\$\$[^$]+\$\$|\$[a-z\\][^$\n]*\$",
    "command": r"\\[a-zA-Z]+(?:\{(?:[^{}]|\{[^{}]*\})*\})*",
    "tag": r"</?think>",
}


@cache
def _kind(character):
    if unicodedata.category(character)[0] not in "LM" and character not in "\u200c\u200d":
        return None
    return "spaceless" if unicodedata.name(character, "").startswith(_SPACELESS) else "word"


def wholes(text):
    """The kind, start and end of each stretch that must be kept or dropped whole."""
    found = [(kind, *match.span()) for kind, pattern in _PATTERNS.items() for match in re.finditer(pattern, text)]
    at = 0
    for kind, run in groupby(text, _kind):
        start, at = at, at + len(list(run))
        if kind == "word":
            found.append((kind, start, at))
        elif kind == "spaceless":
            # With no dictionary, all that shows is a letter that is parted from its mark or its vowel.
            for n in range(start + 1, at):
                if unicodedata.category(text[n])[0] == "M" or text[n - 1] in "เแโใไ" or text[n] in "ะาำー":
                    found.append(("syllable", n - 1, n + 1))
    return found


def broken(text, kept):
    """The wholes of which the kept spans hold only a part, and the tags that they lack."""
    held = bytearray(len(text))
    for start, end in kept:
        held[start:end] = b"\1" * (end - start)
    faults = []
    for kind, start, end in wholes(text):
        if 0 in held[start:end]:
            visible = (at for at in range(start, end) if not text[at].isspace())
            if kind == "tag" or (1 in held[start:end] and len({held[at] for at in visible}) > 1):
                faults.append((kind, text[start:end]))
    return faults
