"""One HTML page with every table and figure, the provenance, and a browser for the outputs."""

from pathlib import Path

from ctrlcot.core import prompts
from ctrlcot.core.files import read_json, write_text
from ctrlcot.core.project import LPD, MANIFEST
from ctrlcot.report import page
from ctrlcot.report.table import Table
from ctrlcot.report.tables import about
from stages.harness.stage import Stage
from stages.reporting import by_run

RESULTS = ["table1", "table2", "table3", "table6", "table7", "table8", "seeds_table", "transfer_table", "plus_table"]
RUN_STAGES = [
    "hra", "prune", "train_mcg", "dag", "train_bcr", "eval_bcr", "bfr_data", "train_bfr", "eval_bfr",
    "baselines", "own_traces", "train_tokenskip", "eval_tokenskip",
]  # fmt: skip


def run(stage: Stage) -> None:
    def tables(names: list[str]) -> list[Table]:
        saved = (Table(**table) for name in names for table in read_json(stage.input(name, "tables.json")))
        return [table for table in saved if table.rows]

    experiment = stage.experiment
    made = [(name, LPD) for name in ("teacher_traces", "labels", "train_pruner")]
    made += [(name, run) for run in experiment.runs for name in RUN_STAGES]
    sections = {
        "Tables": tables(RESULTS),
        "Diagnostics": tables(["diagnostics"]),
        "Provenance": [page.provenance([read_json(stage.input(name, MANIFEST, key)) for name, key in made])],
    }
    browsers = {}
    hra, pruned = by_run(stage, "hra"), by_run(stage, "prune")
    for run, traces in by_run(stage, "grade").items():
        seeds = {t.id: prompts.reasoning(t.output) for t in hra[run] if t.variant == prompts.ULTRA_CONCISE}
        browsers[f"{run}: test outputs"] = page.outputs_to_browse(traces)
        browsers[f"{run}: pruned training traces"] = page.prunings_to_browse(pruned[run], seeds)
    figures = [*sorted(stage.input("figures", "figures").glob("*.svg")), stage.input("plus_table", "plus/plus.svg")]
    html = page.render(f"CtrlCoT: {experiment.name}", about(experiment), sections, figures, browsers)
    write_text(stage.export(Path("report/index.html")), html)
