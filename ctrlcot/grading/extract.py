"""Finding the answer in an output. Everything here takes time linear in the text."""

import re

_BOX = r"\\(?:boxed|fbox)(?![a-zA-Z])"
_SCAN = re.compile(rf"(?P<box>{_BOX}\s*+\{{)|{_BOX}\s*+(?P<bare>-?\d++(?:\.\d+)?|[a-zA-Z]\b)|\\.|[{{}}]", re.DOTALL)
_LIST_GAP = re.compile(r"(?:[\s,$]|\\[()\[\],]|\\q?quad|\\text\{[\s,]*(?:and|or)?\s*\}|and|or)*+")
_NUMBER = re.compile(
    r"(?:(?<![\w)\]}])-)?"
    r"(?:\\[dt]?frac\{\d++\}\{\d++\}|\d++/\d++|(?:\d{1,3}(?:,\d{3}(?!\d))++|\d++)(?:\.\d++)?|(?<![\w.])\.\d++)"
)
_STATED = re.compile(r"answer(?: is:?|:)[\s*]*+([^\n]+)", re.IGNORECASE)


def boxes(text: str) -> list[tuple[int, int, str]]:
    """The start, end and content of each closed, non-empty box that holds no other box."""
    found: list[tuple[int, int, str]] = []
    opened: list[re.Match[str]] = []
    for token in _SCAN.finditer(text):
        if token["bare"]:
            found.append((token.start(), token.end(), token["bare"]))
        elif token["box"] or token[0] == "{":
            opened.append(token)
        elif token[0] == "}" and opened:
            opening = opened.pop()
            innermost = opening["box"] and not (found and found[-1][0] > opening.start())
            if innermost and (content := text[opening.end() : token.start()].strip()):
                found.append((opening.start(), token.end(), content))
    return found


def boxed_answer(text: str) -> str | None:
    """The last box. Boxes joined to it by only a comma, "and" or "or" make one list with it."""
    found = boxes(text)
    first = len(found) - 1
    while first > 0:
        gap = text[found[first - 1][1] : found[first][0]]
        if not (_LIST_GAP.fullmatch(gap) and re.search(r",|and|or", gap)):
            break
        first -= 1
    return ", ".join(dict.fromkeys(content for _, _, content in found[first:])) or None


def extract_answer(output: str, numeric: bool = True) -> str | None:
    """The boxed answer. Where nothing is boxed, the last number or, if not `numeric`, the stated answer.

    What follows a closing </think> tag counts before what is inside it.
    """
    for text in reversed(output.rsplit("</think>", 1)):
        if answer := boxed_answer(text) or next(reversed((_NUMBER if numeric else _STATED).findall(text)), None):
            return answer
    reply = output.rpartition("</think>")[2].strip()
    return reply if not numeric and "\n" not in reply else None
