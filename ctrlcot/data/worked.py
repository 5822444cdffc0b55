"""Worked solutions: telling one from a bare answer, and finding the answer in it."""

import re

from ctrlcot.grading.extract import boxed_answer

_STATED = re.compile(r"answer(?: is\b:?| ?:)[\s*]*+([^\n]{1,40}?)[\s*.]*\Z|<answer>([^<\n]+)</answer>\Z", re.IGNORECASE)
# In scripts without spaces, a few characters stand for a word. A LaTeX command, or its argument, is none.
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[\u0e00-\u0e7f]{4}|(?<![\\{\w])[^\W\d_]{2,}")


def marked_answer(text: str) -> str | None:
    """The answer that a worked solution marks as final. It is "" if the box is empty."""
    if "\\boxed" in text or "\\fbox" in text:
        return boxed_answer(text) or ""
    _, mark, last = text.rpartition("####")
    # With more lines after it, this is a Markdown heading. No factorial has three exclamation marks.
    return re.sub(r"!{3,}$", "", last.strip()) if mark and "\n" not in last.strip() else None


def stated_answer(text: str) -> str | None:
    """The answer in a last line such as "The answer is 7.", if it is not a sentence in its turn."""
    found = _STATED.search(text[-200:])
    return answer if found and len(_WORD.findall(answer := (found[1] or found[2]).strip())) < 4 else None


def is_prose(text: str, reply: bool) -> bool:
    """Whether a text is an explanation. A chat's reply usually is one, and an answer's column usually is not."""
    words = len(_WORD.findall(text)) if len(text) > 8 else 0
    sentence = text[-1:] in ".。" and re.search(r"\d", text)
    return words > (4 if reply else 15) or (words > 2 and bool(sentence or "\n" in text or " = " in text))
