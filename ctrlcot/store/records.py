"""The rows that stages pass to each other, and their JSON Lines form."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import TypeAdapter

from ctrlcot.store.files import atomic
from ctrlcot.task import Prompt

T = TypeVar("T")
NO_STRENGTH = "-"  # The variant of Original and BFR.
PLUS, PLUS_UNLIMITED = "ctrlcot-plus", "ctrlcot-plus (no limit)"


@dataclass(frozen=True)
class Trace:
    """One output. `variant` is the tier, ratio, budget or strength that it was written for."""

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
