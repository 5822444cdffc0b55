"""The interface that every engine has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ctrlcot.config import TEMPERATURE, Resources
from ctrlcot.model.chat import Chat


class Request(NamedTuple):
    prompt: list[int]
    cap: int
    seed: int | None = None  # With one, the output is sampled. Without, it is greedy.


class Completion(NamedTuple):
    ids: list[int]  # without the stop token
    stopped: bool  # False when the cap ended it

    def under(self, cap: int) -> "Completion | None":
        """What the same request gives under another cap, or None if more would have to be generated."""
        if len(self.ids) >= cap:
            return Completion(self.ids[:cap], False)
        return self if self.stopped else None


@dataclass(frozen=True)
class Setup:
    """What to generate with."""

    chat: Chat
    adapter: Path | None
    dtype: str
    resources: Resources
    temperature: float = TEMPERATURE  # of the outputs that are sampled

    def finish(self, ids: list[int]) -> Completion:
        """Cut generated ids at the first stop token."""
        end = next((at for at, token in enumerate(ids) if token in self.chat.stop_ids), None)
        return Completion(ids[:end], end is not None)


class Engine(Protocol):
    def identity(self) -> dict[str, Any]:
        """What shapes this engine's outputs, beyond the `Setup`. It must not load the model."""

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        """Yield each request's index and completion as soon as it is done."""

    def release(self) -> None:
        """Free the model's memory. It is loaded again if it is needed."""
