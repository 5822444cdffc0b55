"""One spelling, in LaTeX, for what people write in Unicode, plain text, Markdown or LaTeX of many styles."""

import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

# It is put before what was set upright, which tells the unit in 2\pi\,\mathrm{m} from the variable in 2\pi m.
UPRIGHT = "\N{NO-BREAK SPACE}"
CURRENCY = r"[$£¤¥฿\u20a0-\u20c0]"
GROUPED = r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}+(?:(?:,\d{3})++|(?:,\d\d(?!\d))++,\d{3})(?!,?\d)"
DECIMAL = r"(?:\d++(?:\.\d++)?|\.\d++)"


def inside(opening: str, closing: str, plain: str = "") -> str:
    """A pattern for what stands between two brackets, with up to four more levels of them."""
    plain = plain or f"[^{opening}{closing}]"
    pattern = f"(?:{plain})*+"
    for _ in range(4):
        pattern = f"(?:{plain}|[{opening}]{pattern}[{closing}])*+"
    return pattern


_BRACED, _BRACKETED = rf"\{{({inside('{', '}')})\}}", rf"\(({inside('(', ')')})\)"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ"
_SIGNS = {
    "−": "-", "–": "-", "\N{HYPHEN}": "-", "\N{FIGURE DASH}": "-", "\N{FRACTION SLASH}": "/", "\N{RATIO}": ":",
    "’": "'", "×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": r"\div ", "±": r"\pm ", "∓": r"\mp ",
    "≤": r"\le ", "⩽": r"\le ", "≦": r"\le ", "≥": r"\ge ", "⩾": r"\ge ", "≧": r"\ge ", "≠": r"\ne ", "≈": r"\approx ",
    "∞": r"\infty ", "∈": r"\in ", "\N{UNION}": r"\cup ", "∩": r"\cap ", "∅": r"\emptyset ", "π": r"\pi ",
    "√": r"\sqrt ", "∛": r"\sqrt[3] ", "∜": r"\sqrt[4] ", "⟨": "(", "⟩": ")", "、": ", ",
}  # fmt: skip
_SYNONYMS = {
    "dfrac": r"\frac", "tfrac": r"\frac", "cfrac": r"\frac", "leq": r"\le", "leqslant": r"\le", "geq": r"\ge",
    "geqslant": r"\ge", "neq": r"\ne", "lt": "<", "gt": ">", "langle": "(", "rangle": ")", "lbrace": r"\{",
    "rbrace": r"\}", "varnothing": r"\emptyset", "colon": ":", "degree": "°", "textdegree": "°", "pounds": "£",
    "textsterling": "£", "euro": "€", "texteuro": "€", "yen": "¥", "textyen": "¥", "textdollar": "$", "lor": " or ",
    "quad": " ", "qquad": " ", "thinspace": " ", "displaystyle": "", "left": "", "right": "", "big": "", "Big": "",
    "bigl": "", "bigr": "", "Bigl": "", "Bigr": "", "rm": UPRIGHT, "bf": "",
}  # fmt: skip
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_CODES = {
    "USD": "$", "CAD": "$", "AUD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "RMB": "¥", "INR": "₹",
    "Rs": "₹", "CHF": "¤",
}  # fmt: skip
_HAN = "零一二三四五六七八九十百千万亿億"
_Rules = list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]


def _rules(*rules: tuple[str, str | Callable[[re.Match[str]], str]]) -> _Rules:
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]


def _nfkc(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _han_number(found: re.Match[str]) -> str:
    """四十六 or 1万2千 in digits. A lone numeral in a sentence stays, since it is often part of a word."""
    parts = re.findall(rf"{DECIMAL}|.", found[0])
    if found[0].isascii() or (
        found[0] != found.string.strip(" 。") and not re.search(".[十百千万亿億]|十[^十]", found[0])
    ):
        return found[0]
    total = group = digit = Decimal(0)
    for part in parts:
        size = Decimal(int(unicodedata.numeric(part)) if part in _HAN else part)
        if part not in _HAN or size < 10:
            digit = size
        elif size < 10_000:
            group, digit = group + (digit or 1) * size, Decimal(0)
        else:
            total, group, digit = total + (group + digit or 1) * size, Decimal(0), Decimal(0)
    return f"{total + group + digit:f}"


_TYPOGRAPHY = _rules(
    # NFKC would turn 7² into 72, and 3½ into 31/2.
    (f"[{_RAISED}]+", lambda m: f"^{{{m[0]}}}"),
    ("[₀-₉]+", lambda m: f"_{{{m[0]}}}"),
    ("[¼-¾⅐-⅞]", lambda m: f" {m[0]}"),
    ("[º˚]", "°"),
    ("\N{FULLWIDTH COMMA}(?!\\d{3}(?!\\d))", ", "),
    (r"[^\x00-\x7f]+", lambda m: _nfkc(m[0]).translate(str.maketrans(_SIGNS))),
    (r"(?![0-9])\d", lambda m: str(int(m[0]))),
    # JSON that was escaped twice doubles each backslash.
    (r"(?<!\\)\\\\(?=[a-z]{2})", r"\\"),
    # A dollar sign that opens or closes no formula is money.
    (r"(?<!\\)\$\$?((?:\\.|[^$\\])++)\$\$?(?!\d)", r"\1"),
    (r"(?<![\w}^_])\{(\\(?:bf|rm)\b[^{}]*+)\}", r"\1"),
    (r"\\\\|\\([a-zA-Z]++)(?:\{\})?", lambda m: _SYNONYMS.get(m[1], m[0])),
    (r"(?<!\\)\\(?:[()\[\]]|! *+)", ""),
    (r"(?<!\\)\\[,;: ]|(?<!\d)~|~(?=\d{3})", " "),
    (r"\\([$%&])", r"\1"),
    (r"(?<=[\w)])(?:\*\*(?=[\w(-])| \*\* )(?![^*\n]*+\*\*(?![\w(-]))", "^"),
    (r"\*\*|`", ""),
    *[
        (rf"\\(?:mathbf|boldsymbol|bm|mathit|underline|emph|boxed)\s*{_BRACED}", r"\1"),
        (rf"\\(?:text(?:bf|it|rm|sf|tt|normal)?|math(?:rm|sf|tt)|mbox)\s*{_BRACED}", rf"{UPRIGHT}\1"),
    ]
    * 2,
)
_MATHEMATICS = _rules(
    (r"(?:\{\})?\^\s*+(?:\\circ|°|(?<=\xa0)o\b|\{\s*+(?:\\circ|°|o)\s*+\})", "°"),
    (r"(?<=\d)\^\{\s*+(st|nd|rd|th)\}", r"\1"),
    (r"(?<=\d)\{,\}(?=\d{3}(?!\d))", ","),
    (r"(?<=\d)\{,\}(?=\d)", "."),
    (r"\{([,:-])\}", r"\1"),
    (r"(?<![\d.^_])[1-9]\d{0,2}+(?:[^\S\n]++\d{3}(?![\d/]))++", lambda m: "".join(m[0].split())),
    (r"\.\d{3}(?: \d{3})*+ \d{1,3}(?!\d)", lambda m: "".join(m[0].split())),
    (r"(?<![\d)])!=|\\not ?=", r"\\ne "),
    (r"\\\{\s*+\\\}", r"\\emptyset "),
    (r"<sup>(-?\d++)</sup>", r"^{\1}"),
    (r"(?<=\d)\s*+(?:\\Omega\b|\u03a9)", " ohm"),
    (r"(?:\\mu ?\xa0|\u03bc)([gmsL])\b", r" micro\1"),
    (r"<=", r"\\le "),
    (r">=", r"\\ge "),
    (r"\+/-", r"\\pm "),
    (r"(?i)\s*+(?<![a-z])per ?cent\b", "%"),
    (rf"百分之({DECIMAL})", r"\1%"),
    (r"(\d++)分[之の](\d++)", r"\2/\1"),
    (r"(\d\d?)[時点时](\d\d?)分", lambda m: f"{m[1]}:{m[2]:0>2}"),
    (rf"(?:{DECIMAL}|[{_HAN}](?![米克瓦]))++", _han_number),
    (rf"\b(?:[A-Z]{{1,2}}(?=\$\d)|({'|'.join(_CODES)})\.?\s*+(?=-?\d))", lambda m: _CODES.get(m[1], "")),
    (r"(?<=\d)(\s*+(?:[ckm]m|ft)|\s++m)([23])\b", r"\1^{\2}"),
    (rf"(?:\b[Nn]egative |(?:(?<=\bis )|(?<=\bof )|^)minus |(?<=\bis )- |负|負|零下|マイナス)(?={CURRENCY}?\d)", "-"),
    (r"(?<![\\a-zA-Z])(?:inf|[Ii]nfinity|oo)\b", r"\\infty "),
    (r"(?<![\\a-zA-Z])(?:[Pp]i|theta|alpha|beta)(?![a-zA-Z])", lambda m: rf"\{m[0].lower()} "),
    (r"(?<![\u0370-\u03ff])[\u03b1-\u03c1\u03c3-\u03c9](?![\u0370-\u03ff])",
     lambda m: "\\" + unicodedata.name(m[0]).split()[-1].lower().replace("lamda", "lambda") + " "),
    (r"(?<![\\a-zA-Z])(?:(?:arc)?(?:sin|cos|tan)|ln|log(?! \d)|exp)(?=[(_^]| (?:\d|[b-z]\b|\\))", r"\\\g<0>"),
    (r"(?<![\\a-zA-Z])(?:[Ss]qrt|(?:the )?square root of)(?![a-zA-Z])", r"\\sqrt"),
    (r"(?<![\\a-zA-Z])(?:cbrt|(?:the )?cube root of)(?![a-zA-Z])", r"\\sqrt[3]"),
    *[(rf"(\\sqrt(?:\[\d\])?+|\^)\s*+{_BRACKETED}", r"\1{\2}")] * 3,
    (rf"(\\sqrt(?:\[\d\])?+|\^)\s*+(-?{DECIMAL}|\\pi|[a-z])", r"\1{\2}"),
    (r"\\frac\s*+(\w)", r"\\frac{\1}"),
    (rf"(\\frac)\s*+{_BRACED}\s*+(\w)", r"\1{\2}{\3}"),
    (r"(?<![\d./^_])(\d++)(?: and |[^\S\n]++|又)(\d++)/(\d++)(?![./]?\d)",
     lambda m: rf"{m[1]}\frac{{{m[2]}}}{{{m[3]}}}" if float(m[2]) < float(m[3]) else m[0]),
    (r"(?<=\d)\xa0?[eE]([-+]?)0*(\d+)(?![a-zA-Z\d])", lambda m: rf"\times 10^{{{m[1].strip('+')}{m[2]}}}"),
    (r"(?<=\d) ?[xX] ?(?=10\^)", r"\\times "),
    (rf"(?<=\d)\s*+({'|'.join(_SCALES)})\b", lambda m: rf"\times 10^{{{_SCALES[m[1]]}}}"),
    (rf"(?<![\\a-zA-Z])abs{_BRACKETED}", r"|\1|"),
)  # fmt: skip


def _rewritten(text: str, rules: _Rules) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


@lru_cache(maxsize=4096)
def unstyled(text: str) -> str:
    """Without fonts, spacing commands, the marks around formulas, or characters that stand for others."""
    return _rewritten(text, _TYPOGRAPHY)


@lru_cache(maxsize=4096)
def latex(text: str) -> str:
    """Unstyled, and with its mathematics in one notation. The words around the mathematics stay as they are."""
    return _rewritten(unstyled(text), _MATHEMATICS)
