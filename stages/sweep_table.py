"""Table 7 or 8: the strengths that are milder, or stronger, than Table 1's."""

from ctrlcot.report import tables
from stages.harness.stage import Stage
from stages.reporting import by_variant, publish, scored

TABLES = {"table7": (7, "mild", "milder"), "table8": (8, "strong", "stronger")}
BUDGETS = "The paper gives no budgets for these strengths, and its Appendix B quotes the 3B figures as 7B."


def run(stage: Stage) -> None:
    number, group, wording = TABLES[stage.name]
    runs = stage.experiment.runs
    scores = {run: scored(stage, traces) for run in runs for traces in by_variant(stage, group, run).values()}
    table = tables.results(f"Table {number}: {wording} compression", number, stage.experiment, scores)
    table.notes += [BUDGETS] if group == "strong" else []
    publish(stage, [table, tables.against_tokenskip(scores)], scores)
