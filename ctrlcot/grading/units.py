"""Telling a value from its unit. Units are never converted, since converting may be the very task."""

from typing import NamedTuple

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

from ctrlcot.grading.notation import CURRENCY, UPRIGHT

# Each unit's spellings. Those of one letter keep their case, and longer ones may take a plural.
_SPELLINGS = r"""
    m meter metre 米 メートル, cm centimeter centimetre 厘米 センチ, mm millimeter millimetre 毫米, dm decimeter 分米,
    km kilometer kilometre 千米 公里, nm nanometer nanometre, in inch, ft foot feet, yd yard, mi mile, acre, ha hectare,
    g gram 克 グラム, kg kilogram kilo 千克 公斤, mg milligram, t ton tonne 吨, oz ounce, lb, pound, £ gbp,
    L l liter litre 升, ml milliliter millilitre 毫升, gal gallon, qt quart, pint, cup, tsp teaspoon, tbsp tablespoon,
    s sec second 秒, ms millisecond, min minute 分钟 分, h hr hour 小时 時間, d day 天, wk week, month, yr year 年,
    ° deg degree 度, rad radian, C celsius, F fahrenheit, K kelvin, % pct,
    $ dollar usd 美元 ドル, ¢ cent, € euro eur, ¥, yen jpy 円, yuan cny rmb 元, ₹ rupee inr, ₩ krw, ₽ ruble, pence,
    N newton, J joule, kj kilojoule, W watt, kw kilowatt, kwh, V volt, A amp ampere, Ω ohm, hz hertz, khz, mhz, ghz,
    pa pascal, kpa, atm, mol mole, cal calorie, kcal kilocalorie, byte, kb kilobyte, mb megabyte, gb gigabyte
"""
_UNITS = {name: names[0] for names in map(str.split, _SPELLINGS.split(",")) for name in names}
# Each of these may be either of two units, which are not each other.
_EITHER = {"pound": ("lb", "£"), "¥": ("yen", "yuan")}
_COMPOUNDS = {"mph": "mi/h", "kph": "km/h", "kmph": "km/h", "cc": "cm^{3}", "sqft": "ft^{2}"}
_POWERS = {"square": 2, "sq": 2, "平方": 2, "cubic": 3, "cu": 3, "立方": 3, "squared": 2, "cubed": 3}
_FOREIGN = "|".join(sorted((name for name in [*_UNITS, *_POWERS] if not name.isascii()), key=len, reverse=True))
_TOKEN = re.compile(rf"\^\{{(-?\d)\}}|{_FOREIGN}|[a-zA-Z]+|[$%/]|[^\W\d_]")
_TAIL = re.compile(rf"(?:[^\W\d_]|[\s°%¢/.'()]|{CURRENCY}|\\cdot|(?<=[a-z])-(?=[a-z]{{2}})|\^\{{-?\d\}})++")
_START = re.compile(rf"(?<![\\a-zA-Z])[a-zA-Z]++|[°%¢]|{CURRENCY}|[^\W\x00-\x7f]")
_MONEY = re.compile(rf"({CURRENCY})\s*+")
# After a value these words change it or take it back, so they are no unit.
OPERATIVE = r"or|not|squared|cubed|factorial|hal(?:f|ves)|thirds?|(?:four|fif|six|seven|eigh|nin|ten)ths?|below zero"

_LONG = "|".join(name for name in [*_UNITS, *_COMPOUNDS] if name.isascii() and len(name) > 1 and name != "in")
_NAME = rf"(?:(?i:(?:{_LONG})(?:e?s)?|in(?=\^|\.|$))|[mgshlLNJWVKCF])(?![a-zA-Z])(?:\^\{{-?\d\}}| squared| cubed)?"
# A unit as it is recognised in a sentence, where other words after a number are only prose.
IN_PROSE = (
    rf"(?:[^\S\n]*+(?:(?:square|sq\.?|cubic|cu\.?) )?{_NAME}(?:(?:/| per )\s?{_NAME})?"
    rf"|[^\S\n]*+(?:[°%¢]|{_FOREIGN})){{1,2}}"
)


class Quantity(NamedTuple):
    value: str
    unit: frozenset[tuple[str, int]] = frozenset()  # each known unit with its power
    nouns: frozenset[str] = frozenset()  # the other words after the value


def _known(word: str) -> str | None:
    forms = [word] if len(word) == 1 else [word.lower(), *re.findall(r"^(..+)s$", word.lower())]
    return next((_UNITS[form] for form in [*forms, forms[0].removesuffix("ches") + "ch"] if form in _UNITS), None)


def _read(tail: str) -> tuple[frozenset[tuple[str, int]], frozenset[str]]:
    units: list[tuple[str, int]] = []
    nouns, sign, power = set(), 1, 1
    for token in _TOKEN.finditer(re.sub(r"[a-zA-Z]+", lambda m: _COMPOUNDS.get(m[0].lower(), m[0]), tail)):
        word = token[0].lower()
        if token[1] or word in ("squared", "cubed"):
            units[-1:] = [(name, own * int(token[1] or _POWERS[word])) for name, own in units[-1:]]
        elif word in _POWERS:
            power = _POWERS[word]
        elif word in ("/", "per"):
            sign = -1
        elif (name := _known(token[0])) and not (word == "in" and re.match(r" [a-z]", tail[token.end() :])):
            units.append((name, sign * power))
            power = 1
        else:
            nouns.add(re.sub(r"(?:ie|e|y)?s?$", "", word, count=1))
    return frozenset(units), frozenset(nouns)


def _begins_unit(value: str, word: str, rest: str, letters: bool) -> bool:
    if not word.isascii() or not word.isalpha():
        return True
    number, spaced = re.fullmatch(r"-?[\d,./]++(?:\s*\\(?:times|cdot)\s*10\^\{-?\d+\})?\s*", value), value[-1].isspace()
    upright = UPRIGHT in value[len(value.rstrip()) :]
    if len(word) == 1:
        bare = number and word not in "dt" and (spaced or letters or rest.startswith(("/s", "/h")))
        return bool(_known(word) and (upright or bare))
    if _known(word) or word.lower() in _COMPOUNDS | _POWERS or re.fullmatch(r"\d*(?:1st|2nd|3rd|\dth)", value + word):
        return True
    # As 2 abc is a product, a noun has a vowel and does not run through the alphabet.
    return upright or bool(spaced and re.search("[aeiou]", word) and word[2:] and word not in "abcdefghijk")


def quantity(text: str, letters: bool = False) -> Quantity:
    """The value and what follows it. Only with `letters` is the m of 18m a unit, and not a variable."""
    money = ""
    if (sign := _MONEY.search(text)) and text[sign.end() :]:
        money, text = sign[1], _MONEY.sub("", text)
    for start in _START.finditer(text):
        value, tail = text[: start.start()], text[start.start() :]
        if (
            re.search(r"(?:[\w})\]!])\s*$", value)
            and _TAIL.fullmatch(tail)
            and _begins_unit(value, start[0], text[start.end() :], letters)
        ):
            if re.match(rf"(?:{OPERATIVE})\b", tail):
                break
            return Quantity(value.strip(), *_read(f"{money} {tail}".replace(r"\cdot", " ")))
    return Quantity(text, *_read(money))


def compatible(a: Quantity, b: Quantity) -> bool:
    """Whether the two could measure the same thing. Either may leave its unit out."""
    if a.nouns and b.nouns and not a.nouns & b.nouns:
        return False
    if not (a.unit and b.unit):
        return not ((a.unit or b.unit) and (a.nouns or a.unit) and (b.nouns or b.unit)) or bool(a.nouns & b.nouns)
    # Degrees may leave out their scale, and a price what it is for.
    vague = {one: name for name, _ in a.unit | b.unit for one in _EITHER.get(name, ())}
    fewer, more = sorted(({(vague.get(name, name), power) for name, power in own.unit} for own in (a, b)), key=len)
    scaleless = {("°", 1)}
    price = all(re.fullmatch(f"{CURRENCY}|pound|yen|yuan", name) for name, _ in fewer) or fewer == scaleless
    return fewer == more or fewer == more - scaleless or (price and fewer < more)
