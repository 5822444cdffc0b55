"""The stages that write tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ctrlcot.console import NoSamples
from ctrlcot.report import diagnostics as inside
from ctrlcot.report import tables
from ctrlcot.report.recommend import recommendation
from ctrlcot.report.scores import Scores, score
from ctrlcot.report.table import Table, renderings
from ctrlcot.store.files import read_json, write_json, write_text
from ctrlcot.store.project import MANIFEST
from ctrlcot.store.records import NO_STRENGTH, Trace
from stages.harness.stage import Stage

_METRICS = ("accuracy", "tokens", "cr", "te")
_BUDGETS = "The paper gives no budgets for these strengths, and its Appendix B quotes the 3B figures as 7B."


def by_run(stage: Stage, source: str) -> dict[str, list[Trace]]:
    """A stage's traces for each run that has any. Runs come from the params: a removed one leaves its files behind."""
    found = {}
    for run in stage.experiment.runs:
        with suppress(NoSamples):
            found[run] = stage.traces(source, key=run)
    return {run: traces for run, traces in found.items() if traces}


def rows(stage: Stage, source: str, run: str, each: object = "") -> list[Trace]:
    """Graded test outputs. The reason for each row that is missing is put by, for the table's notes."""
    for name, reason in read_json(stage.input(source, str(Path(str(each), "missing.json")), run)).items():
        stage.about.setdefault("missing", []).append(f"In {run}, {name} has no row. {reason}.")
    return stage.traces(source, str(Path(str(each), "traces.jsonl")), run)


def scored(stage: Stage, traces: Sequence[Trace], main: Sequence[Trace] = ()) -> Scores:
    """A study that has no Original of its own is measured against that of the `main` traces."""
    borrowed = [] if any(t.method == "Original" for t in traces) else [t for t in main if t.method == "Original"]
    return score([*borrowed, *traces], stage.experiment.lpd.teacher.model)


def publish(stage: Stage, written: Sequence[Table], figures: Any = None, folder: str = "metrics") -> None:
    """Write the tables in every format, and their figures as JSON."""
    written[0].notes += (missing := stage.about.get("missing", []))
    for_the_page = [table for table in written if table.rows or (missing and table is written[0])]
    write_json(stage.out / "tables.json", [asdict(table) for table in for_the_page])
    for suffix, text in renderings(written).items():
        write_text(stage.export(Path(folder, f"{stage.name}.{suffix}")), text)
    if figures is not None:
        write_json(stage.export(Path(folder, f"{stage.name}.json")), figures)


def table1(stage: Stage) -> None:
    """`dvc metrics` shows a line for each file, so each row has a file of its own as well."""
    tested = {run: rows(stage, "grade", run) for run in stage.experiment.runs}
    tried = {run: stage.traces("grade", "validation.jsonl", run) for run in tested}
    scores = {run: scored(stage, traces) for run, traces in tested.items()}
    main = tables.results("Table 1: accuracy and length", 1, stage.experiment, scores)
    advice = recommendation(tried, tested, stage.experiment.allowed_loss)
    publish(stage, [main, tables.against_tokenskip(scores), advice], scores)
    folder = stage.export(Path("metrics/rows"))
    for run, own in scores.items():
        for method, strength, cell in tables.in_order(own):
            name = quote(method if strength == NO_STRENGTH else f"{method} {strength}", safe=" +(),'")
            write_json(folder / run / f"{name}.json", {key: cell[key] for key in _METRICS if key in cell})


def table2(stage: Stage) -> None:
    """The ablations, at each run's highest strength."""
    experiment, scores = stage.experiment, {}
    for run in experiment.runs:
        if arms := {
            f"w/o {part.upper()}": rows(stage, "ablations", run, part) for part in experiment.ablations.of(run)
        }:
            main, strength = rows(stage, "grade", run), experiment.runs[run].strongest
            scores[run] = {
                name: {strength: cells[strength]}
                for name, traces in (arms | {"CtrlCoT": main}).items()
                if (cells := scored(stage, traces, main).get("CtrlCoT"))
            }
    publish(stage, [tables.results("Table 2: ablations", 2, experiment, scores)], scores)


def table3(stage: Stage) -> None:
    table = inside.tier_lengths(stage.experiment, by_run(stage, "hra"))
    lengths: dict[str, dict[str, float]] = {}
    for row in table.rows:
        if row["Traces"]:
            lengths.setdefault(row["Run"], {})[row["Tier"]] = round(row["Tokens"], 2)
    publish(stage, [table], lengths)


def table6(stage: Stage) -> None:
    """Samples and training time. Timings vary, so it is kept out of metrics/."""
    sources = {name: (f"train_{name.lower()}", MANIFEST) for name in ("BCR", "MCG", "BFR")}
    for name in stage.experiment.methods.trained:
        sources["TokenSkip" if name == "tokenskip" else name] = ("train", f"{name}/{MANIFEST}")
    manifests = {
        run: {
            name: own
            for name, at in sources.items()
            if (own := read_json(stage.input(*at, run)))["work"].get("samples")
        }
        for run in stage.experiment.runs
    }
    publish(stage, [inside.training(stage.experiment, manifests)], folder="report")


def _sweep(stage: Stage, number: int, sweep: str, notes: list[str]) -> None:
    experiment = stage.experiment
    scores = {
        run: scored(stage, rows(stage, sweep, run)) for run in experiment.runs if sweep in experiment.sweeps.of(run)
    }
    table = tables.results(f"Table {number}: {sweep}er compression", number, experiment, scores)
    table.notes += notes
    publish(stage, [table, tables.against_tokenskip(scores)], scores)


def table7(stage: Stage) -> None:
    _sweep(stage, 7, "mild", [])


def table8(stage: Stage) -> None:
    _sweep(stage, 8, "strong", [_BUDGETS])


def seeds_table(stage: Stage) -> None:
    spreads = {}
    for run in stage.experiment.runs:
        if others := [rows(stage, "seeds", run, seed) for seed in stage.experiment.seeds.of(run)]:
            main = rows(stage, "grade", run)
            spreads[run] = tables.over_seeds([scored(stage, traces, main) for traces in (main, *others)])
    publish(stage, [tables.seeds_table(stage.experiment, spreads)], spreads)


def transfer_table(stage: Stage) -> None:
    scores = {
        f"{run} on {name}": scored(stage, rows(stage, "transfer", run, name))
        for run in stage.experiment.runs
        for name in stage.experiment.transfer.of(run)
    }
    table = tables.results("Other test sets", None, stage.experiment, scores)
    table.notes = table.notes if scores else ["The experiment lists no test sets under `transfer`."]
    publish(stage, [table], scores)


def plus_table(stage: Stage) -> None:
    """Table 1's rows with those of the controls, and their figure."""
    from ctrlcot.report import figures

    experiment, scores = stage.experiment, {}
    for run in experiment.runs:
        controls = [trace for name in experiment.controls.of(run) for trace in rows(stage, "controls", run, name)]
        scores[run] = scored(stage, rows(stage, "grade", run) + controls)
    table = tables.results("Beyond the paper: ctrlcot-plus and the controls", None, experiment, scores)
    publish(stage, [table, tables.against_tokenskip(scores)], scores)
    folder = stage.export(Path("report/plus"))
    folder.mkdir()
    figures.save_plot(figures.curves("Accuracy against length, every method", scores), experiment.note, folder / "plus")


def diagnostics(stage: Stage) -> None:
    """Tables that the paper lacks: budget fit, filter yields, what the pruner keeps, and recovery."""
    filtered = [by_run(stage, source) for source in ("hra", "dag", "own_traces")]
    written = [
        inside.budget_fit(by_run(stage, "spectrum")),
        inside.yields({run: [t for source in filtered for t in source.get(run, [])] for run in stage.experiment.runs}),
        inside.retention(by_run(stage, "retention")),
        inside.recovery(by_run(stage, "recover")),
    ]
    written[0].notes[:0] = tables.about(stage.experiment)
    publish(stage, written)
