"""Checking the arithmetic inside a trace. What is not plainly arithmetic is left unjudged."""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>\n]*>>|\\left|\\right|\\[,!;]|\\?\$(?=\.?\d)", ""),
        (r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))|(?<!\S)\*\*|\*\*(?!\S)", ""),
        (r"\\(?:text|mathrm)\{([^{}]*)\}", r" \1 "),
        (r"\\boxed\{([^{}]*)\}", r"\1"),
        (r"\^\{([^{}]*)\}", r"^(\1)"),
        *[(r"(?<!\d)(?<!\d )\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))")] * 2,
        (r"\\times|\\cdot(?!s)|[×·]|(?<=[\d%)] )[xX](?= [\d(.])", "*"),
        (r"\\div|÷", "/"),
        (r"[−–]", "-"),
        (r"\\%", "%"),
        (r"&=", "="),
        (r"(?m)^[ \t]*+[-*] ", ""),
    ]
]  # fmt: skip
_BREAK = re.compile(
    r"\n|\\\\|\\[()\[\]]|\$|[,:.?](?=[ \\]|$)|[;≈<>]|\\(?:approx|implies|Rightarrow|q?quad)", re.MULTILINE
)
_MARKS = "0123456789.+-*/^()% \t"
_UNIT = re.compile(r"(?<=\d) ([a-z]{3,}+)(?= ?[-+*/=])")
# Words that change the value of the arithmetic beside them.
_OPERATIVE = (
    r"(?:times|plus|minus|by|over|twice|percent|dozens?|hundred|thousand|[mb]illion|cents?|squared|cubed|choose"
    r"|sin|cos|tan|log|ln|gcd|lcm|pi)"
)
_OPERATIVE_BEFORE = re.compile(rf"(?i)(?:\b{_OPERATIVE}|(?:[\d%)]|half|thirds?|quarters?|ths?) of)$")
_OPERATIVE_AFTER = re.compile(rf"(?i){_OPERATIVE}\b|(?:of|and) \d|.*?(?:[\\+*/]| - )")
# In these, = does not compare the two numbers as they are written.
_MODULAR = re.compile(r"\\[pb]?mod|\\equiv|remainder|\bmod(?:ulo)?\b")
_OTHER_BASE = re.compile(r"\bbase[ -]\W{0,2}\d|\d_")
_LONGEST, _MOST_BITS = 200, 4096


def _evaluate(node: ast.expr, numbers: dict[str, Any]) -> Any:
    match node:
        case ast.Name(id=name):
            return numbers[name]
        case ast.UnaryOp(op=ast.USub()):
            return -_evaluate(node.operand, numbers)
        case ast.BinOp():
            a, b = _evaluate(node.left, numbers), _evaluate(node.right, numbers)
            match node.op:
                case ast.Add():
                    return a + b
                case ast.Sub():
                    return a - b
                case ast.Mult():
                    return a * b
                case ast.Div() if b:
                    return a / b
                case ast.Pow() if a and b.is_integer and abs(b) * max(abs(a.p), a.q).bit_length() < _MOST_BITS:
                    return a**b
    raise SyntaxError


def _value(text: str) -> Any:
    """The exact value, or None. The text is parsed, and is never run."""
    from sympy import Rational

    numbers: dict[str, Any] = {}

    def name(number: re.Match[str]) -> str:
        numbers[key := f"n{len(numbers)}"] = Rational(number[1]) / (100 if number[2] else 1)
        return f" {key} "

    if len(text) > _LONGEST or "**" in text:
        return None
    source = re.sub(r"(\d*\.?\d+)(%?)", name, re.sub(r"(?<=[\d)])\(", "*(", text)).replace("^", "**")
    try:
        return _evaluate(ast.parse(source.strip(), mode="eval").body, numbers)
    except SyntaxError:
        return None


def _left(side: str) -> str:
    """The arithmetic that ends a side, if nothing before it is part of the same expression."""
    before = side.rstrip(_MARKS)
    text = side[len(before) :]
    if not before:
        return text.strip()
    prose = re.search(r"(?<![\\\w])[A-Za-z]{2,}$", before[-30:]) and not _OPERATIVE_BEFORE.search(before[-30:])
    return text.strip() if prose and re.match(r" +[\d(.]", text) else ""


def _right(side: str) -> str:
    after = side.lstrip(_MARKS)
    text = side[: len(side) - len(after)]
    prose = text.endswith(" ") and re.match(r"[A-Za-z]{2}", after) and not _OPERATIVE_AFTER.match(after)
    return text.strip() if not after or prose else ""


def _statements(trace: str) -> Iterator[tuple[str, str]]:
    for pattern, replacement in _REWRITES:
        trace = pattern.sub(replacement, trace)
    for clause in _BREAK.split("\n".join(line for line in trace.split("\n") if not _MODULAR.search(line))):
        units = set(_UNIT.findall(clause))
        # A unit can be left out where all numbers have the same one, as in 3 pens + 4 pens = 7 pens.
        plain = _UNIT.sub(" ", clause) if len(units) == 1 and not _OPERATIVE_AFTER.match(*units) else clause
        yield from ((_left(left), _right(right)) for left, right in pairwise(plain.split("=")))


def _holds(left: str, right: str) -> bool:
    a, b = _value(left), _value(right)
    # Two bare numbers are a conversion, as in 1 = 100%, or a contradiction that is drawn on purpose.
    if a is None or b is None or a == b or not re.search(r"[\d)%] *[-+*/^(]", left):
        return True
    # In 60 * 0.3333 = 20, a long decimal stands for a fraction.
    if re.search(r"\.\d{3}", left + right) and abs(a - b) < abs(a) / 1000:
        return True
    # In 3 + 4 = 7 * 2 = 14, the result is carried on.
    if not (carried := re.match(r"-?\d*\.?\d+%?", right)) or (b := _value(first := carried[0])) is None:
        return False
    places = len(first.rstrip("%").partition(".")[2])
    # A decimal may be rounded or cut, and so may a quotient. 0.2 * 100 = 20% is a percentage too.
    slack = 10**-places if places or "/" in left else 0
    candidates = [(a, b)] if "%" not in first else [(100 * a, 100 * b), (a, 100 * b)]
    return any(x == y or (abs(x - y) < slack and not (x * 10**places).is_integer) for x, y in candidates)


def false_steps(trace: str) -> list[str]:
    """The arithmetic statements in a trace that are wrong."""
    if _OTHER_BASE.search(trace):
        return []
    return [f"{left} = {right}" for left, right in _statements(trace) if left and right and not _holds(left, right)]
