"""What a method works with.

A method is a module with a function `answer(lab, model)`, which gives its traces on the test set. One that is trained
also has `examples(lab)`, and may have `train(lab, examples)` in place of `lab.train(examples)`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ctrlcot.config import Run
from ctrlcot.engines.generator import Generator
from ctrlcot.model.chat import Chat
from ctrlcot.store.records import Example, Trace
from ctrlcot.task import Problem


class Lab(Protocol):
    """One run's params, data and models. Everything that it computes is cached by content."""

    params: Run

    @property
    def vocabulary(self) -> Chat:
        """The backbone's, to count tokens with. It also has the run's task."""

    def problems(self, part: str) -> list[Problem]:
        """`a` and `b`, the halves of the training set, `validation` or `test`."""

    def traces(self, stage: str) -> list[Trace]:
        """An earlier stage's. Those of `own_traces` are the backbone's graded outputs on the training set."""

    def examples(self, stage: str = "examples") -> list[Example]:
        """What this method was trained on, or another stage's samples."""

    def original(self) -> list[Trace]:
        """The backbone's plain outputs on the test set."""

    def lengths(self, given: Mapping[Any, Any]) -> dict[str, int]:
        """Each strength's given length, or else its ratio of the backbone's mean length on the validation slice."""

    def backbone(self, longest: int | None = None) -> Generator:
        """`longest` is the largest cap that will be asked for, if that is not the run's."""

    def train(self, examples: Sequence[Example], start: Generator | None = None, **recipe: Any) -> Generator:
        """The backbone, or the trained model `start`, after LoRA training. `recipe` changes keys of the run's."""

    def prune(self, texts: Sequence[str], ratios: Sequence[float], stock: bool = False) -> list[list[str]]:
        """Each text at each ratio, by the distilled pruner or the stock one."""

    def llmlingua(self, jobs: list[tuple[str, float]]) -> list[str]:
        """Each text at its ratio, by the `llmlingua` library."""

    def note(self, name: str, value: Any) -> None:
        """Store a JSON file with the method's results."""
