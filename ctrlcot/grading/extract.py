"""Finding the answer in an output. Everything here takes time linear in the text."""

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

from ctrlcot.grading.prose import values
from ctrlcot.task import THINKING_CLOSES, THINKING_OPENS

_BOX = r"\\(?:boxed|fbox)(?![a-zA-Z])"
_SCAN = re.compile(rf"(?P<box>{_BOX}\s*+\{{)|{_BOX}\s*+(?P<bare>-?\d++(?:\.\d+)?|[a-zA-Z]\b)|\\.|[{{}}]", re.DOTALL)
_LIST_GAP = re.compile(r"(?:[\s,$]|\\[()\[\],]|\\q?quad|\\text\{[\s,]*(?:and|or)?\s*\}|and|or)*+")
# No answer is longer than this, and none that is unboxed lies further from the end of the text or from its cue.
LONGEST = 1000

_SIGN_OFF = re.compile(r"(?i)\W*+(?:done|that(?:'s| is) (?:it|all)|(?:i )?hope (?:this|that) helps|q\.?e\.?d)?\W*+")
_CUE = re.compile(
    r"(?i)(?:(?<!this )(?<!that )(?<!wrong )(?<!incorrect )\b(?:answers?(?: to (?:the|this) \w++)?"
    r"|(?:correct|right|best|final|my) (?:option|choice)|ans|(?<![a-z] )result(?=[*]*+:))[*_\"]{0,2}+"
    r"(?: (?:is|are|(?:would|should|must|will) be)\b(?! (?:not|correct|right|consistent|reasonable)\b)"
    r"| ?[:=]| [-–—] |(?=\n))"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:pick|choose|select|go with)(?=\W++(?:option )?\(?(?-i:[A-J])\b)"
    r"|<answer>|^####(?= \S++$)|\b(?:respuesta(?: es|:)|réponse(?: est| ?:)|antwort(?: ist| lautet|:)|ответ:)"
    r"|(?:答案|正确选项|答え|正解|解答|正しい選択肢)[*]{0,2}+(?:应该?)?[是为は:\uff1a]|答[:\uff1a]|(?<![不能])选择?(?=\W{0,3}[A-J]))"
    r"[\s*_:\uff1a、]*+",
    re.MULTILINE,
)
_RETRACTION = re.compile(
    r"(?i)\b(?:wait(?!\W++let(?: me|'s) (?:double.)?(?:check|verify))|sorry|oops|correction"
    r"|actually(?!,? \d++ [a-z])|on second thought|mistake|(?:that|this|it)(?:'s| is| was) (?:wrong|incorrect))\b"
    r"|\bno,|不对|更正|訂正"
)
_CONCLUSION = re.compile(r"(?:^|[.\n]\s*+)(?:So|Therefore|Thus|Hence)\b|所以|因此|したがって|よって")
_HEDGED = re.compile(r"(?i)\b(?:not|never|if|whether|unless|neither|either|unclear|none|maybe|(?<=\w )that)\b|n't|\?")
_PREDICATE = re.compile(
    r"(?:\b(?:is|are|(?:should|must) be|(?:matches|corresponds to)(?= option| choice))|\b[Ii]t's):? "
)
_PRAISED = re.compile(
    r"(?:[Oo]ption |选项)?(\(?(?<![a-zA-Z])[A-J]\)?) ?(?:is (?:the )?(?:correct|right|best|answer)\b|正确|が正)"
)
_VERDICT = re.compile(r"(?m)^\W*+(?:(?i:yes|no|true|false)[*]*+(?:[,.!]|$)|[A-J][*]*+(?:[.:]\s|$|\)(?! [a-z])))")
_DISMISSED = re.compile(
    r"\W*+(?:Option )?[A-J]\)?,? (?:is (?:not|wrong|incorrect|false)|\w++n't|cannot|\w++ not|however)\b"
)
_LABELLED = re.compile(r"(?m)^\W*+[A-J][.):]")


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


def reply_of(output: str) -> str:
    """What follows the thinking. Thinking that is never closed holds no answer: the model had not finished."""
    *thoughts, rest = THINKING_CLOSES.split(output)
    reply, *unclosed = THINKING_OPENS.split(rest, maxsplit=1)
    if thoughts and not unclosed and _SIGN_OFF.fullmatch(reply):
        return THINKING_OPENS.sub("", thoughts[-1])
    return reply


def statement(reply: str) -> str | None:
    """What follows the last cue, such as "The answer is"."""
    ends = [cue.end() for cue in _CUE.finditer(reply) if cue.end() < len(reply)]
    return reply[ends[-1] :].partition("</answer>")[0] if ends else None


def _ending(text: str) -> str:
    """Its last part, which does not begin inside a number."""
    return text if len(text) <= LONGEST else re.sub(r"^[!-~]*", "", text[-LONGEST:])


def _ends_on_options(reply: str) -> bool:
    """Whether it ends by listing the options, and so picks none."""
    *before, last = _ending(reply).strip().split("\n")
    return bool(_LABELLED.match(last) and any(map(_LABELLED.match, before)))


def value(reply: str) -> str:
    """The value that is stated as the answer, unless a later one replaces it. With none stated, the last value."""
    if (stated := statement(reply)) is None:
        return "" if _ends_on_options(reply) else next((found.text for found in reversed(values(_ending(reply)))), "")
    line = re.split(r"(?<=[^.]{3}\.)\s(?=[A-Z])|(?<!\\\[)(?<!\$\$)\n|。", stated[:LONGEST], maxsplit=1)[0]
    own, rest = values(line), _ending(stated[len(line) :])
    if not own or re.match(r"1[.)] \D", line):
        return next((found.text for found in reversed(values(rest))), line.strip())
    answer = own[0] if own[0].leads else min(reversed(own), key=lambda found: found.aside)
    for marks in (_RETRACTION, _CONCLUSION):
        after = _ending(stated) if marks is _RETRACTION else rest
        later = [found.text for found in values(after[mark.end() :])] if (mark := marks.search(after)) else []
        if later and (marks is _RETRACTION or answer.text not in later):
            return later[-1]
    return answer.text


def phrase(reply: str) -> str:
    """The words that are stated as the answer. With none stated, the last line or what it concludes."""
    if (stated := statement(reply)) is not None:
        *_, after = _RETRACTION.split(stated[:LONGEST])
        if after == stated[:LONGEST] or not _PREDICATE.search(after):
            return stated.strip().removeprefix("\\[").removeprefix("$$").strip().partition("\n")[0]
        reply = after
    if _ends_on_options(reply) or not (lines := _ending(reply).strip().splitlines()):
        return ""
    first, _, rest = reply.strip().partition("\n")
    if _VERDICT.match(first) and not (_VERDICT.search(rest) or _RETRACTION.search(reply) or _PRAISED.search(rest)):
        return first
    sentence = re.split(r"(?<=\w\w[.!])\s+", lines[-1])[-1]
    if _DISMISSED.match(sentence):
        return ""
    if not (_HEDGED.search(sentence) or _VERDICT.match(sentence)):
        if praised := _PRAISED.findall(sentence):
            return " or ".join(praised)
        if len(parts := _PREDICATE.split(sentence)) > 1:
            return parts[-1]
    return sentence


def extract_answer(output: str, numeric: bool = True) -> str | None:
    """The boxed answer. Where nothing is boxed, a value or, if not `numeric`, a phrase from the text."""
    reply = reply_of(output)
    return boxed_answer(reply) or (value if numeric else phrase)(reply) or None
