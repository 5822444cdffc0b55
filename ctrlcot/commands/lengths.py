"""A new project's cap and budgets, from how much its backbone writes."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ctrlcot import task
from ctrlcot.config import Decoding, Resources
from ctrlcot.console import say
from ctrlcot.engines.base import Completion
from ctrlcot.engines.generator import Generator
from ctrlcot.model.chat import Chat
from ctrlcot.model.fit import memory_needed, room
from ctrlcot.task import Problem

_SAMPLES = 12
# Measuring stops at this length, so that a model that never stops takes bounded time.
_LONGEST = {"plain": 1024, "thinking": 4096}
# The longest of twelve outputs is near the 92nd percentile, and lengths have a long tail beyond it.
_MARGIN = 2
_LEAST_CAP = 256
_TAIL = 512  # tokens
_BUDGET_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5)


class Lengths(NamedTuple):
    cap: int
    typical: float

    @classmethod
    def under(cls, cap: int) -> "Lengths":
        """Where nothing is measured. The paper's caps are two to three times its mean lengths."""
        return cls(cap, cap / 3)

    @property
    def budgets(self) -> list[int]:
        """The candidates of BFR's search (Eq. 13), in steps of 5 tokens."""
        return sorted({min(self.cap, max(5, 5 * round(share * self.typical / 5))) for share in _BUDGET_SHARES})


def _loops(output: Completion) -> bool:
    """Whether an output was cut off while it repeated itself, as a small model's often is. No cap would end it."""
    tail = output.ids[-_TAIL:]
    runs = {tuple(tail[at : at + 4]) for at in range(len(tail))}
    return not output.stopped and len(tail) == _TAIL and len(runs) < _TAIL / 2


def measure(chat: Chat, problems: Sequence[Problem], decoding: Decoding) -> Lengths:
    """`problems` are in random order. The longest questions join the first few, as they tend to take longest."""
    limit = _LONGEST["thinking" if chat.thinks else "plain"]
    if memory_needed(chat.model, decoding.dtype) > room():
        # The project may be meant to run on another machine.
        say(f"{chat.model.name} is too large to measure here, so the cap is {_MARGIN * limit}; --cap N sets another")
        return Lengths.under(_MARGIN * limit)
    longest = sorted(problems, key=lambda problem: -len(problem.question))[: _SAMPLES // 4]
    prompts = [task.plain(problem.question) for problem in list(dict.fromkeys([*longest, *problems]))[:_SAMPLES]]
    say(f"Measuring {len(prompts)} of the model's outputs to set the cap; --cap N skips this")
    generator = Generator.open(chat, None, decoding, Resources(), limit)
    outputs = generator.generate(prompts, [limit] * len(prompts), "Measuring")
    if (loops := sum(map(_loops, outputs))) and any(output.stopped for output in outputs):
        say(f"{loops} repeat themselves without end, and do not count")
        outputs = [output for output in outputs if not _loops(output)]
    # An output that was cut off, by the limit or by the model's context, is at least that long.
    lengths = [len(output.ids) if output.stopped else limit for output in outputs]
    cap = max(_LEAST_CAP, -(-_MARGIN * max(lengths) // 64) * 64)
    cut = sum(not output.stopped for output in outputs)
    found = f"{cut} did not stop within {limit} tokens" if cut else f"The longest has {max(lengths)} tokens"
    say(f"{found}, so the cap is {cap}")
    return Lengths(cap, median(lengths))
