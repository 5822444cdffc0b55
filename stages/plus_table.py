"""Table 1's rows with those of ctrlcot-plus and the controls, and their figure."""

from dataclasses import replace
from pathlib import Path

from ctrlcot.report import figures, tables
from stages.harness.stage import Stage
from stages.harness.variants import variants
from stages.reporting import by_run, by_variant, publish, scored


def run(stage: Stage) -> None:
    experiment, scores = stage.experiment, {}
    for run, traces in by_run(stage, "grade").items():
        for group in ("plus", "controls"):
            named = variants(group, experiment.runs[run])
            for name, own in by_variant(stage, group, run).items():
                traces += [replace(trace, method=named[name].row or trace.method) for trace in own]
        scores[run] = scored(stage, traces)
    table = tables.results("Beyond the paper: ctrlcot-plus and the controls", None, experiment, scores)
    table.notes.append(tables.LIMIT_NOTE)
    publish(stage, [table, tables.against_tokenskip(scores)], scores)
    folder = stage.export(Path("report/plus"))
    folder.mkdir()
    figures.save_plot(figures.curves("Accuracy against length, every method", scores), experiment.note, folder / "plus")
