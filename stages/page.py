"""The stages that draw the figures and write the page."""

from pathlib import Path

from ctrlcot import task
from ctrlcot.report import figures as drawn
from ctrlcot.report import page
from ctrlcot.report.table import Table, as_csv
from ctrlcot.report.tables import about
from ctrlcot.store.files import read_json, write_text
from ctrlcot.store.project import LPD, MANIFEST
from stages.harness.stage import Stage
from stages.tables import by_run, rows, scored

_RESULTS = ["table1", "table2", "table3", "table6", "table7", "table8", "seeds_table", "transfer_table", "plus_table"]
_RUN_STAGES = [
    "own_traces", "hra", "prune", "train_mcg", "dag", "train_bcr", "eval_bcr", "bfr_data", "train_bfr", "eval_bfr",
]  # fmt: skip


def figures(stage: Stage) -> None:
    """Figures 1 and 4 to 7, and their points for `dvc plots`."""
    experiment, main = stage.experiment, by_run(stage, "grade")
    every_strength, by_least_ratio = {}, {}
    for run, traces in main.items():
        sweeps = [t for sweep in experiment.sweeps.of(run) for t in rows(stage, sweep, run)]
        known = {(trace.method, trace.variant) for trace in traces}
        every_strength[run] = scored(stage, traces + [t for t in sweeps if (t.method, t.variant) not in known])
        if arms := {least: rows(stage, "min_ratios", run, least) for least in experiment.min_ratios.of(run)}:
            arms[min(experiment.runs[run].ratios)] = traces
            cells = {
                f"Least ratio {least}": scored(stage, arms[least], traces).get("CtrlCoT") for least in sorted(arms)
            }
            by_least_ratio[run] = {name: own for name, own in cells.items() if own}
    methods = ["Original", "Truncation", "TokenSkip", "TokenSkip (scaled cap)", "CtrlCoT"]
    plots = {
        "figure1": drawn.curves("Figures 1 and 4: accuracy against length", every_strength, methods),
        "figure5a": drawn.curves("Figure 5a: the minimum compression ratio", by_least_ratio),
        "figure5b": drawn.curves("Figure 5b: BFR against TokenSkip", every_strength, ["TokenSkip", "BFR"]),
        "figure5c": drawn.by_difficulty(main),
        "figure7": drawn.spectrum(by_run(stage, "spectrum")),
    }
    folder = stage.export(Path("report/figures"))
    folder.mkdir()
    for name, plot in plots.items():
        drawn.save_plot(plot, experiment.note, folder / name)
        points = [{"series": f"{p['run']}: {p['series']}", plot.x: p[plot.x], plot.y: p[plot.y]} for p in plot.points]
        text = as_csv([Table(name, points)]) if points else f"series,{plot.x},{plot.y}\n"
        write_text(stage.export(Path(f"metrics/plots/{name}.csv")), text)
    chosen = {run: drawn.cases(traces, experiment.runs[run].strongest) for run, traces in main.items()}
    drawn.save_cases(chosen, experiment.note, folder / "figure6")


def report(stage: Stage) -> None:
    """One HTML page with every table and figure, the provenance, and a browser for the outputs."""

    def tables(names: list[str]) -> list[Table]:
        return [Table(**table) for name in names for table in read_json(stage.input(name, "tables.json"))]

    experiment = stage.experiment
    made = [(name, MANIFEST, LPD) for name in ("teacher_traces", "labels", "train_pruner")]
    for run in experiment.runs:
        made += [(name, MANIFEST, run) for name in _RUN_STAGES]
        made += [("train", f"{name}/{MANIFEST}", run) for name in experiment.methods.trained]
        answered = ["original", *experiment.methods.prompted, *experiment.methods.trained]
        made += [("answer", f"{name}/{MANIFEST}", run) for name in answered]
    sections = {
        "Tables": tables(_RESULTS),
        "Diagnostics": tables(["diagnostics"]),
        "Provenance": [page.provenance([read_json(stage.input(*at)) for at in made])],
    }
    browsers = {}
    hra, pruned = by_run(stage, "hra"), by_run(stage, "prune")
    for run, traces in by_run(stage, "grade").items():
        seeds = {t.id: t.reasoning for t in hra.get(run, []) if t.variant == task.ULTRA_CONCISE}
        browsers[f"{run}: test outputs"] = page.outputs_to_browse(traces)
        browsers[f"{run}: pruned training traces"] = page.prunings_to_browse(pruned.get(run, []), seeds)
    images = [*sorted(stage.input("figures", "figures").glob("*.svg")), stage.input("plus_table", "plus/plus.svg")]
    html = page.render(f"CtrlCoT: {experiment.name}", about(experiment), sections, images, browsers)
    write_text(stage.export(Path("report/index.html")), html)
