"""Word problems for the demo, easy enough for a 360M model to solve unaided."""

import random

from ctrlcot.task import Problem

_NAMES = [
    "Ava",
    "Ben",
    "Chen",
    "Dara",
    "Eli",
    "Fatima",
    "Gus",
    "Hana",
    "Ivan",
    "Jo",
    "Kofi",
    "Lena",
    "Mia",
    "Raj",
]
_THINGS = ["apples", "books", "coins", "eggs", "marbles", "pens", "shells", "stamps", "cards", "cookies"]


def _problem(rng: random.Random) -> tuple[str, str, int, int]:
    """The question, its reference solution, its answer, and its level: adding, subtracting or multiplying."""
    name, other = rng.sample(_NAMES, 2)
    things = rng.choice(_THINGS)
    a, b = rng.randint(2, 12), rng.randint(2, 9)
    forms = [
        (
            f"{name} has {a} {things} and buys {b} more. How many {things} does {name} have now?",
            f"{name} starts with {a} {things} and buys {b} more, so {name} has {a} + {b} = {a + b} {things}.",
            a + b,
            1,
        ),
        (
            f"{name} has {a} {things} and {other} has {b} {things}. How many {things} do they have in total?",
            f"We add the two amounts, so together they have {a} + {b} = {a + b} {things}.",
            a + b,
            1,
        ),
        (
            f"{name} has {a + b} {things} and gives {b} to {other}. How many {things} does {name} have left?",
            f"{name} starts with {a + b} {things} and gives away {b}, so {name} has {a + b} - {b} = {a} left.",
            a,
            2,
        ),
        (
            f"{name} has {b} boxes with {a} {things} in each box. How many {things} does {name} have in total?",
            f"Each of the {b} boxes holds {a} {things}, so {name} has {b} * {a} = {a * b} {things}.",
            a * b,
            3,
        ),
    ]
    return rng.choice(forms)


def synthetic(count: int, seed: int) -> list[Problem]:
    """Up to `count` distinct problems. A larger count keeps the earlier ones."""
    rng = random.Random(seed)
    problems: dict[str, Problem] = {}
    for _ in range(20 * count):
        question, reference, answer, level = _problem(rng)
        if len(problems) < count:
            problems.setdefault(
                question, Problem(f"synthetic-{len(problems) + 1}", question, str(answer), reference, level)
            )
    return list(problems.values())
