"""The rows that stages pass to each other, and their JSON Lines form."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from ctrlcot.store.files import atomic
from ctrlcot.task import ANSWER_FORMAT, AnswerLine, Prompt, thought

T = TypeVar("T")
NO_STRENGTH = "-"  # The variant of Original and BFR.
THINKING_OFF = "Thinking off"
PLUS, PLUS_UNLIMITED = "ctrlcot-plus", "ctrlcot-plus (no limit)"


@dataclass(frozen=True)
class Trace:
    """One output. `variant` is the tier, ratio, budget or strength that it was written for.

    If the model thought first, that is in `thinking`, without its marks, and `output` is only the reply.
    """

    id: str
    question: str
    gold: str
    level: int | None
    method: str
    variant: str
    output: str
    tokens: int  # of the reasoning alone: b(r) of Eq. 10
    total_tokens: int
    stop: Literal["end", "cap", "limit"]
    budget: int | None = None
    correct: bool | None = None
    timed_out: bool = False
    also: tuple[str, ...] = ()  # other answers that are as right as `gold`
    thinking: str | None = None
    answer_format: str = ANSWER_FORMAT  # the task's
    grader: str | None = None  # the task's

    @property
    def answer_line(self) -> AnswerLine:
        return AnswerLine(self.answer_format)

    @property
    def reasoning(self) -> str:
        """The thinking or, if there is none, the output before its answer line."""
        return self.answer_line.reasoning(self.output) if self.thinking is None else self.thinking

    @property
    def text(self) -> str:
        """All that the model wrote, to be read."""
        return thought(self.thinking, self.output or None) if self.thinking else self.output

    def cut_to(self, text: str, tokens: int, **changes: Any) -> "Trace":
        """A trace that is just this reasoning. It keeps its verdict, as its answer is not touched."""
        return replace(self, output=text, thinking=None, tokens=tokens, total_tokens=tokens, **changes)

    @property
    def usable(self) -> bool:
        """Whether it passes the answer-consistency filter. A trace that was cut off never does."""
        return bool(self.correct) and self.stop == "end" and self.tokens > 0


@dataclass(frozen=True)
class Example:
    """One supervised sample for the problem `id`. With a `rejected` target, it is a pair for preference training."""

    id: str
    prompt: Prompt
    target: str
    rejected: str | None = None


def save(path: Path, rows: Iterable[T], kind: type[T]) -> None:
    adapter = TypeAdapter(kind)
    with atomic(path) as draft, draft.open("wb") as file:
        file.writelines(adapter.dump_json(row) + b"\n" for row in rows)


def load(path: Path, kind: type[T]) -> list[T]:
    adapter = TypeAdapter(kind)
    with path.open("rb") as lines:
        return [adapter.validate_json(line) for line in lines]
