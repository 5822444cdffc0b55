"""Answers that are an option's letter or plain words."""

import re

from ctrlcot.grading.compare import NUMBER_WORDS
from ctrlcot.grading.literals import is_date
from ctrlcot.grading.notation import latex, unstyled

_OPTION = re.compile(r"([A-J])|\(([A-Ja-j])\)|([A-J])\)")
_PLAIN = re.compile(r"[^\W\d_][^\\=^+<>*|{}]*")
_A_WORD = re.compile(r"(?<![\w-])(?:[^\W\d_]{3}|[Nn][Oo]$)|[^\W\x00-\u03ff]")
_REASON = r"(?:because|since|as|which|so|given)\b"
_AFTER_YES = r"(?i:(?<=^no)|(?<=^yes)|(?<=^true)|(?<=^false))[,;:] "
# A letter before a word may be an article, as in "A square", or part of a name, as in "B cells".
_CHOSEN = re.compile(
    r"(?i:(?:clearly|therefore|thus|indeed|definitely),? )?"
    r"(?i:(?:the )?(?:option|choice|letter|answer):?\s*|选项|選択肢)?"
    r"(?:[(\[]\s*(?P<a>[A-Ja-j])\s*[)\]](?![+*/^(])"
    r"|(?P<b>[A-Ja-j])(?=$|\)|[.:](?:\s|$))"
    rf"|(?P<c>[A-J])(?=[.:](?![A-Z]\.)|[,;!]| [-(]\s?\w\w|\s++(?:{_REASON}|is (?:the )?(?:correct|right|best|answer))"
    r"|\s*+(?:です|だ|である|にな|が正|选?项|正确|[。或和とか]|または)|\s*+/|\s++(?:or|and) )|(?P<d>[B-HJ])(?= -?\d))"
)
# A second pick stands right after the first, or has a label of its own. In "C. Both A and B" there is none.
_ANOTHER = re.compile(
    r"^[\s).:]*+(?:[,/&]|,? ?(?:or|and)\b|或者?|和|と|か|または)(?: (?:maybe|possibly|perhaps|also))?\s*+"
    r"(?:[Oo]ption )?\(?([A-J])(?![a-zA-Z']|\)? (?!or |and |are )[a-z])"
    r"|^\s*+\(([A-J])\)|(?:\bor|\band|[,;])\s++(?:\(([A-J])\)|([A-J])[.)]\s)(?! ?is\b)|\bor ([A-J])$"
)


def _words(text: str) -> str:
    return " ".join(re.sub(r'[「」]|"\s*\}$', "", unstyled(text)).split()).strip(" *_\"'“”$.。!")


def option(gold: str) -> str | None:
    """The letter, if the gold answer is that of an option."""
    found = _OPTION.fullmatch(_words(gold))
    return found and found[found.lastindex or 0].upper()


def is_verbal(gold: str) -> bool:
    """Whether the gold answer is an option's letter or plain words, not mathematics."""
    if gold[:1].isdecimal():
        return False
    words = _words(latex(gold))
    plain = _PLAIN.fullmatch(words) and _A_WORD.search(words) and not re.search(r"[a-z]\(|/\s*\d|^. ?[-/] ?\w\b", words)
    return bool(option(gold) or (plain and not is_date(words) and words.lower() not in NUMBER_WORDS))


def chosen(answer: str) -> str | None:
    """The letter that an answer picks. It is empty if the answer picks several, and None if it picks none."""
    words = _words(answer)
    if not (found := _CHOSEN.match(words)):
        return None
    rest = re.split(rf"\b{_REASON}|(?<=\w\w)\. ", words[found.end() :], maxsplit=1)[0]
    letter = found[found.lastgroup or 0].upper()
    others = set("".join(map("".join, _ANOTHER.findall(rest))))
    return "" if others - {letter} else letter


def label(answer: str) -> str:
    """The word or two after an option's letter, as in "B. 12"."""
    found = re.fullmatch(r"\(?[A-J][.):]\s+(\S+(?: \S+)?)", _words(answer))
    return found[1] if found else ""


def _key(text: str) -> str:
    return re.sub(r"^(?:the|an?) |,? and\b|,|(?:です|である)$", "", _words(text).casefold())


def _clause(words: str) -> str:
    """Without a reason or a further sentence. It is empty if what follows takes it back."""
    end = re.search(rf"(?<=\w\w)[\"'”]?(?:[.!][\"'”]?\s|。)|[,;]? \(?{_REASON}|{_AFTER_YES}", words)
    if end and re.match(r"(?i)\W*+(?:or|and|but|wait|(?:yes|no|true|false)(?=\W*$|,))\b", words[end.end() :]):
        return ""
    return words[: end.start()] if end else words


def same_words(gold: str, answer: str) -> bool:
    """As algebra, "listen" and "silent" would be the same product."""
    words = _words(answer)
    return bool(_key(gold)) and _key(gold) in (_key(words), _key(_clause(words)))


def could_be(gold: str, answer: str) -> bool:
    """Whether it has the form of the gold answer: a letter for a letter, and not many more words for words."""
    if option(gold):
        return chosen(answer) is not None
    return 0 < len(_clause(_words(answer)).split()) <= len(gold.split()) + 3
