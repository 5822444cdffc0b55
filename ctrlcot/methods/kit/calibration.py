"""The budget tag that yields a wanted length, as found on the validation slice or fixed in training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, Literal, Self

from ctrlcot import task
from ctrlcot.config import STRENGTHS
from ctrlcot.console import say
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.store.records import Trace
from ctrlcot.task import Problem, Prompt


def wanted_lengths(strengths: Sequence[str], given: Mapping[Any, Any], original: Sequence[Trace]) -> dict[str, int]:
    """Each strength's given length, or else its ratio of the backbone's mean length."""
    mean = fmean(trace.tokens for trace in original)
    return {
        name: max(1, round(STRENGTHS[name] * mean)) if given.get(name, "auto") == "auto" else given[name]
        for name in STRENGTHS
        if name in strengths or name in given
    }


@dataclass(frozen=True)
class Calibration:
    """What a reasoner's budget tag says, and the mean length that each tag gave.

    CtrlCoT's tag is a number of tokens, and ctrlcot-plus's a form of reasoning. Stored reasoners may count lines.
    """

    unit: Literal["tokens", "form", "lines"] = "tokens"
    curve: Sequence[Sequence[float]] = ()  # (tag, mean length), by rising tag. With none, the budget is the tag.
    working_below: int = 0  # For "form": a budget under this asks for the equations alone.

    @classmethod
    def read(cls, stored: Any) -> Self:
        """Exports of format 1, and runs of that time, hold the curve alone."""
        return cls(curve=stored) if isinstance(stored, list) else cls(**stored)

    @property
    def needs_budget(self) -> bool:
        return self.unit != "form"

    def tagged(self, question: str, tag: int) -> Prompt:
        if self.unit == "form":
            return task.only_equations(question) if tag < self.working_below else task.plain(question)
        return task.with_lines(question, tag) if self.unit == "lines" else task.with_budget(question, tag)

    def measured(self, reasoner: Generator, validation: Sequence[Problem], tags: Iterable[int], cap: int) -> Self:
        """With the curve of these tags."""
        tags = sorted(tags)
        jobs = [Job(p, str(tag), self.tagged(p.question, tag), cap, tag) for tag in tags for p in validation]
        traces = write(reasoner, "Calibration", jobs)
        return replace(self, curve=[(tag, fmean(t.tokens for t in traces if t.budget == tag)) for tag in tags])

    @cached_property
    def pieces(self) -> list[tuple[float, float, float]]:
        """The inverse of the curve, as (length, tag, slope) from each length on. An export's template has them."""
        from scipy.optimize import isotonic_regression

        tags, means = zip(*self.curve, strict=True)
        # Noise can make a larger tag give a shorter mean, and the curve has to rise to be inverted.
        points = list(zip(map(float, isotonic_regression(means).x), tags, strict=True))
        rising = [(x, tag, (more - tag) / (far - x)) for (x, tag), (far, more) in pairwise(points) if far > x]
        return [(round(x, 4), tag, round(slope, 4)) for x, tag, slope in [(0, tags[0], 0), *rising, (*points[-1], 0)]]

    def _exact_tag(self, length: float) -> float:
        if not self.curve:
            return length
        start, tag, slope = [piece for piece in self.pieces if length >= piece[0]][-1]
        return tag + slope * (length - start)

    def tag_for(self, length: float) -> int:
        """Beyond the curve, it is the tag of the nearer end."""
        return int(self._exact_tag(length) + 0.5)

    def prompt(self, question: str, length: int) -> Prompt:
        """A tag of 4.3 lines asks three questions in ten for 5, and the rest for 4. Their numbers of words decide."""
        nudge = (len(question.split(" ")) * 7 % 10 + 0.5) / 10 if self.unit == "lines" else 0.5
        return self.tagged(question, int(self._exact_tag(length) + nudge))

    def report(self, lengths: Mapping[str, int]) -> None:
        """Say each strength's tag, or that no tag gave its length."""
        least, most = (round(end(mean for _, mean in self.curve)) for end in (min, max))
        remedy = "widen bfr_budgets or, if they all give much the same, raise dataset.train_size"
        for name, length in lengths.items():
            tag = f"a budget of {self.tag_for(length)} tokens"
            if least <= length <= most:
                say(f"{name}: {tag} comes nearest to {length} tokens on the validation slice")
            else:
                say(
                    f"{name}: no budget gave {length} tokens on the validation slice, so {tag} stands in. "
                    f"Budgets {self.curve[0][0]} to {self.curve[-1][0]} gave {least} to {most} tokens; {remedy}"
                )
