"""Short trials of a backbone on this machine, for `plan` and `doctor`."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from ctrlcot.config import Lpd, Resources, Run
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import Job, graded, write
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.cache import Cache
from ctrlcot.store.records import Example, Trace
from ctrlcot.training.adapters import Trained, train_adapter

T = TypeVar("T")


def isolated(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """The result and seconds of a call in a process of its own, which is the one way to get vLLM's GPU back."""
    start = perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result(), perf_counter() - start


def backbone_of(run: Run | Lpd) -> Chat:
    return Chat(Model(run.backbone.model, run.backbone.revision), run.task)


def generate(
    run: Run | Lpd, resources: Resources, jobs: Sequence[Job], adapter: Path | None = None
) -> tuple[list[Trace], float]:
    """Graded traces, and the seconds that they took once the model was loaded."""
    generator = Generator.open(backbone_of(run), adapter, run.decoding, resources, max(job.cap for job in jobs))
    write(generator, "Loading", [jobs[0]._replace(cap=1)])
    start = perf_counter()
    traces = write(generator, "Trial", jobs)
    return graded(traces), perf_counter() - start


def train(run: Run, resources: Resources, examples: Sequence[Example], scratch: Path) -> Trained:
    """One epoch at the full learning rate, so that even a single step changes the adapter."""
    recipe = run.recipe.model_copy(update={"epochs": 1, "warmup_ratio": 0.0, "scheduler": "constant"})
    return train_adapter(backbone_of(run), examples, recipe, run.decoding.dtype, 0, resources, Cache(scratch), "Trial")
