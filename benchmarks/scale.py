"""Time and memory of the steps that handle a whole data set with no model: `python -m benchmarks.scale TIMES`."""

import json
import resource
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.inputs import SMOL, gsm8k
from benchmarks.measure import timed
from ctrlcot import task
from ctrlcot.config import Dataset, DataSource
from ctrlcot.data.splits import load_splits
from ctrlcot.methods.kit.traces import graded, usable
from ctrlcot.methods.paper.bcr import pool
from ctrlcot.model.chat import Vocabulary
from ctrlcot.report import page
from ctrlcot.report.scores import score
from ctrlcot.store import records
from ctrlcot.store.cache import Journal, remembered
from ctrlcot.store.files import write_jsonl
from ctrlcot.store.records import NO_STRENGTH, Trace

PROBLEMS = 7473  # GSM8K's training set
ROWS = [("Original", NO_STRENGTH), ("TokenSkip", "High"), ("CtrlCoT", "High"), ("BFR", NO_STRENGTH)]


def _seconds(times: int, folder: Path) -> dict[str, float]:
    seconds: dict[str, float] = {}

    def step(name: str, work: Any) -> Any:
        result, seconds[name] = timed(work)
        return result

    file, vocabulary, real = folder / "problems.jsonl", Vocabulary(SMOL), gsm8k("test")
    copies = ((number, real[number % len(real)]) for number in range(PROBLEMS * times))
    write_jsonl(
        file, ({"question": f"{n}. {p.question}", "answer": p.gold, "solution": p.reference} for n, p in copies)
    )
    dataset = Dataset(name="scale", train=DataSource(file=str(file)), watch=str(file), validation_size=200)
    problems = [problem for part in step("load_and_split", lambda: load_splits(dataset)).values() for problem in part]
    traces = [
        Trace(p.id, p.question, p.gold, None, *row, task.target(f"{row[0]}: {p.reference}", p.gold), 90, 99, "end")
        for row in ROWS
        for p in problems
    ]
    # Every third gold answer is made wrong, so that the filters and intervals have both verdicts to work on.
    traces = step("grade", lambda: graded([replace(t, gold=t.gold + "0" * (n % 3 == 0)) for n, t in enumerate(traces)]))
    stored, keys = folder / "traces.jsonl", [(trace.id, trace.output) for trace in traces]
    step("save", lambda: records.save(stored, traces, Trace))
    step("load", lambda: len(records.load(stored, Trace)))
    for name in ("cache_write", "cache_read"):
        step(name, lambda: len(remembered(Journal(folder), keys, enumerate)))
    step("pool", lambda: len(pool(usable(traces, problems), vocabulary)))
    step("score", lambda: score(traces, "rules"))
    step("page", lambda: len(page.render("", [], {}, [], {"all": page.outputs_to_browse(traces)})))
    return seconds


@click.command()
@click.argument("times", type=click.IntRange(min=1))
def main(times: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds = _seconds(times, Path(folder))
    figures = seconds | {"seconds": sum(seconds.values())}
    figures["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    click.echo(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
