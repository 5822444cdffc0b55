"""What the stages that write tables and figures share."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctrlcot.core import records
from ctrlcot.core.files import write_json, write_text
from ctrlcot.core.records import Trace
from ctrlcot.report.scores import Scores, score
from ctrlcot.report.table import Table, renderings
from stages.harness.stage import Stage
from stages.harness.variants import variants


def by_run(stage: Stage, source: str, name: str = "traces.jsonl") -> dict[str, list[Trace]]:
    """A stage's traces for each run. Runs come from the params: a removed one leaves its files behind."""
    return {run: records.load(stage.input(source, name, run), Trace) for run in stage.experiment.runs}


def by_variant(stage: Stage, group: str, run: str) -> dict[str, list[Trace]]:
    names = variants(group, stage.experiment.runs[run])
    return {name: records.load(stage.input(group, f"{name}/grade/traces.jsonl", run), Trace) for name in names}


def scored(stage: Stage, traces: Sequence[Trace], main: Sequence[Trace] = ()) -> Scores:
    """A variant that has no Original of its own is measured against that of the `main` traces."""
    borrowed = [] if any(t.method == "Original" for t in traces) else [t for t in main if t.method == "Original"]
    return score([*borrowed, *traces], stage.experiment.lpd.teacher.model)


def publish(stage: Stage, tables: Sequence[Table], metrics: Any = None, folder: str = "metrics") -> None:
    """Write the tables in every format, and the figures that `dvc metrics` compares."""
    write_json(stage.out / "tables.json", [asdict(table) for table in tables])
    for suffix, text in renderings(tables).items():
        write_text(stage.export(Path(folder, f"{stage.name}.{suffix}")), text)
    if metrics is not None:
        write_json(stage.export(Path(folder, f"{stage.name}.json")), metrics)
