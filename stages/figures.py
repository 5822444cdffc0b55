"""Figures 1 and 4 to 7, and their points for `dvc plots`."""

from pathlib import Path

from ctrlcot.core.files import write_text
from ctrlcot.report import figures
from ctrlcot.report.table import Table, as_csv
from stages.harness.stage import Stage
from stages.reporting import by_run, by_variant, scored


def run(stage: Stage) -> None:
    experiment, main = stage.experiment, by_run(stage, "grade")
    every_strength, by_least_ratio = {}, {}
    for run, traces in main.items():
        sweeps = [t for group in ("mild", "strong") for own in by_variant(stage, group, run).values() for t in own]
        known = {(trace.method, trace.variant) for trace in traces}
        every_strength[run] = scored(stage, traces + [t for t in sweeps if (t.method, t.variant) not in known])
        if arms := by_variant(stage, "min_ratios", run):
            arms[f"min-{min(experiment.runs[run].ratios)}"] = traces
            by_least_ratio[run] = {
                f"Least ratio {name[4:]}": scored(stage, arms[name], traces)["CtrlCoT"] for name in sorted(arms)
            }
    methods = ["Original", "Truncation", "TokenSkip", "TokenSkip (scaled cap)", "CtrlCoT"]
    plots = {
        "figure1": figures.curves("Figures 1 and 4: accuracy against length", every_strength, methods),
        "figure5a": figures.curves("Figure 5a: the minimum compression ratio", by_least_ratio),
        "figure5b": figures.curves("Figure 5b: BFR against TokenSkip", every_strength, ["TokenSkip", "BFR"]),
        "figure5c": figures.by_difficulty(main),
        "figure7": figures.spectrum(by_run(stage, "spectrum")),
    }
    folder = stage.export(Path("report/figures"))
    folder.mkdir()
    for name, plot in plots.items():
        figures.save_plot(plot, experiment.note, folder / name)
        points = [{"series": f"{p['run']}: {p['series']}", plot.x: p[plot.x], plot.y: p[plot.y]} for p in plot.points]
        text = as_csv([Table(name, points)]) if points else f"series,{plot.x},{plot.y}\n"
        write_text(stage.export(Path(f"metrics/plots/{name}.csv")), text)
    chosen = {run: figures.cases(traces, experiment.runs[run].strongest) for run, traces in main.items()}
    figures.save_cases(chosen, experiment.note, folder / "figure6")
