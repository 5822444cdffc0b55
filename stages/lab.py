"""The `Lab` that methods are given, on a stage's inputs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ctrlcot.config import Recipe, validated
from ctrlcot.console import UserError
from ctrlcot.engines.generator import Generator
from ctrlcot.engines.vllm import require_lora
from ctrlcot.methods.kit.calibration import wanted_lengths
from ctrlcot.methods.kit.traces import plain
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store import records
from ctrlcot.store.files import copy, write_json, write_text
from ctrlcot.store.project import LPD
from ctrlcot.store.records import Example, Trace
from ctrlcot.task import Problem
from stages.harness.stage import Stage


def method(name: str) -> Any:
    """The project's own method of this name, or else ours."""
    module = name.replace("-", "_")
    return import_module(
        f"methods.{module}" if Path("methods", f"{module}.py").exists() else f"ctrlcot.methods.{module}"
    )


class Lab:
    def __init__(self, stage: Stage, test: str = "test", **changes: Any) -> None:
        """`test` names the problems to test on, and `changes` stand in for params of the run."""
        self.stage, self.params, self._test = stage, stage.varied(**changes), test
        self._work = stage.about.setdefault("work", Counter())
        self._examples: Sequence[Example] | None = None
        self._losses: list[float] = []
        self._learner: Chat | None = None  # of the method that is being trained

    @cached_property
    def _chat(self) -> Chat:
        return self.stage.chat()

    @property
    def vocabulary(self) -> Chat:
        return self._chat

    def problems(self, part: str) -> list[Problem]:
        return self.stage.problems(self._test if part == "test" else part)

    def traces(self, stage: str) -> list[Trace]:
        return self.stage.traces(stage)

    def examples(self, stage: str = "examples") -> list[Example]:
        if stage == "examples" and self._examples:
            return list(self._examples)
        name = f"{self.stage.each}/examples.jsonl" if stage == "examples" else "examples.jsonl"
        return records.load(self.stage.input(stage, name), Example)

    def original(self) -> list[Trace]:
        if self._test == "test":
            return self.stage.traces("answer", "original/traces.jsonl")
        return plain(self.backbone(), "Original", self.problems("test"), self.params.cap)

    def lengths(self, given: Mapping[Any, Any]) -> dict[str, int]:
        return wanted_lengths(self.params.strengths, given, self.stage.traces("own_traces", "validation.jsonl"))

    def backbone(self, longest: int | None = None) -> Generator:
        return self._open(self._chat, None, longest)

    def _chat_of(self, name: str | None) -> Chat:
        return self._chat.of_method(name, self.params.options) if name else self._chat

    def adapted(self, stage: str, name: str | None = None) -> Generator:
        """The backbone with the adapter of an earlier stage, or with the one that it has for the named method."""
        return self._open(self._chat_of(name), self.stage.input(stage, f"{name}/adapter" if name else "adapter"))

    def as_in_table1(self, name: str) -> Generator:
        """A trained method's model. Its samples become this lab's."""
        self._examples = records.load(self.stage.input("answer", f"{name}/examples.jsonl"), Example)
        return self.adapted("answer", name)

    def _open(self, chat: Chat, adapter: Path | None, longest: int | None = None) -> Generator:
        stage = self.stage
        opened = Generator.open(
            chat, adapter, self.params.decoding, stage.resources, longest or self.params.cap, stage.cache
        )
        if self.params.decoding.engine == "vllm" and stage.key != LPD:
            require_lora(self._chat.model, opened.setup.dtype)  # At the run's first output, not after its training.
        self._work.update(opened.work)
        opened.work = self._work
        return opened

    def train(self, examples: Sequence[Example], start: Generator | None = None, **recipe: Any) -> Generator:
        from ctrlcot.training.adapters import train_adapter

        params, stage, chat = self.params, self.stage, self._learner or self._chat
        ending = partial(self._chat.task.answer_line.restated, line=chat.task.answer_line)
        samples = [replace(e, target=ending(e.target), rejected=e.rejected and ending(e.rejected)) for e in examples]
        trained = train_adapter(
            chat, samples, validated(Recipe, params.recipe.model_dump() | recipe, "lab.train"),
            params.decoding.dtype, params.seed, stage.resources, stage.cache, "Training",
            start.setup.adapter if start else None,
        )  # fmt: skip
        self._work.update(trained.work)
        self._examples, self._losses = examples, self._losses + trained.losses
        return self._open(chat, trained.adapter)

    def trained_as(self, name: str | None, examples: Sequence[Example]) -> Generator:
        """In the way of the method of this name, if there is one."""
        own, self._learner = getattr(name and method(name), "train", None), self._chat_of(name)
        try:
            return own(self, examples) if own else self.train(examples)
        finally:
            self._learner = None

    def prune(self, texts: Sequence[str], ratios: Sequence[float], stock: bool = False) -> list[list[str]]:
        from ctrlcot.pruning.pruner import Pruner

        stage = self.stage
        model = stage.model("stock_pruner", LPD) if stock else Model(str(stage.input("train_pruner", "model", LPD)))
        return Pruner(model, stage.cache).prune(texts, ratios, self._chat)

    def llmlingua(self, jobs: list[tuple[str, float]]) -> list[str]:
        from ctrlcot.pruning.stock import compress

        return compress(
            self.stage.model("stock_pruner", LPD), jobs, self._chat, self.params.llmlingua, self.stage.cache
        )

    def note(self, name: str, value: Any) -> None:
        write_json(self.stage.out / name, value)

    def save_adapter(self, model: Generator) -> None:
        if not model.setup.adapter:
            raise UserError("a method's `train` must return a model from `lab.train`")
        copy(model.setup.adapter, self.stage.out / "adapter")

    def publish_training(self, source: str, name: str | None = None) -> None:
        """Train on an earlier stage's examples, and save the adapter with its loss curve."""
        stage = self.stage
        stage.gives = ["adapter"]
        curve = stage.export(Path("metrics/loss", stage.key, f"{stage.each or stage.name}.csv"))
        try:
            self.save_adapter(self.trained_as(name, self.examples(source)))
        finally:
            write_text(curve, "step,loss\n" + "".join(f"{n},{loss:.4g}\n" for n, loss in enumerate(self._losses, 1)))
