"""The study's model and problems, and the files in which its outputs are kept."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from ctrlcot.config import PAPERS_TASK, STRENGTHS, Experiment, Resources, Task, read_yaml, validated
from ctrlcot.data.splits import load_splits
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import graded
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.cache import Cache, cache_root
from ctrlcot.store.files import write_jsonl
from ctrlcot.store.records import NO_STRENGTH, Trace
from ctrlcot.task import AnswerLine, Problem

HERE = Path(__file__).parent
NAME = "gsm8k-olmo"
EXPERIMENTS = HERE.parents[1] / "experiments.yaml"
RUN = validated(Experiment, read_yaml(EXPERIMENTS)["experiments"][NAME], EXPERIMENTS).runs[NAME]


@cache
def problems() -> dict[str, list[Problem]]:
    splits = load_splits(RUN.dataset)
    return {"train": splits["a"] + splits["b"], "validation": splits["validation"], "test": splits["test"]}


@cache
def chat(task: Task = PAPERS_TASK) -> Chat:
    return Chat(Model(RUN.backbone.model, RUN.backbone.revision), task)


def model(adapter: Path | None = None, task: Task = PAPERS_TASK) -> Generator:
    return Generator.open(chat(task), adapter, RUN.decoding, Resources(), RUN.cap, Cache(cache_root()))


def _index(problem: Problem | Trace) -> int:
    """The row of GSM8K's file, counted from 0."""
    return int(problem.id.rpartition("-")[2]) - 1


def asked(trace: Trace) -> float | None:
    """A budget in tokens, or else a share of them."""
    return trace.budget or STRENGTHS.get(trace.variant)


def name_of(method: str, amount: float | None) -> str:
    return "-".join(re.findall(r"[\w.]+", f"{method} {amount or ''}".lower()))


def save(file: Path, traces: Sequence[Trace]) -> None:
    """Only what the model wrote. The questions and answers stay with the data set."""
    rows = (
        {"index": _index(t), "method": t.method, "asked": asked(t), "output": t.output}
        | {"stop": t.stop, "answer_format": t.answer_format}
        for t in sorted(traces, key=_index)
    )
    write_jsonl(file, rows)


def load(file: Path, part: str) -> list[Trace]:
    """A file's outputs, counted and graded afresh. It must have one for each problem of the part."""
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    wanted = sorted(problems()[part], key=_index)
    if [row["index"] for row in rows] != list(map(_index, wanted)):
        raise SystemExit(f"{file} does not have exactly the {len(wanted)} {part} problems, in order")
    traces = [
        Trace(
            problem.id, problem.question, problem.gold, problem.level, row["method"], str(row["asked"] or NO_STRENGTH),
            row["output"], chat().count(AnswerLine(row["answer_format"]).reasoning(row["output"])),
            chat().count(row["output"]), row["stop"], answer_format=row["answer_format"],
        )
        for row, problem in zip(rows, wanted, strict=True)
    ]  # fmt: skip
    return graded(traces)


def folder(part: str) -> Path:
    return HERE / ("outputs" if part == "test" else part)


def stored(name: str, part: str, write: Callable[[list[Problem]], list[Trace]]) -> list[Trace]:
    """The outputs of this name. They are written only if their file is absent, so a new machine goes on from git."""
    file = folder(part) / f"{name}.jsonl"
    if not file.exists():
        save(file, write(problems()[part]))
    return load(file, part)
