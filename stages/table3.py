"""Tables 3 and 4: the length of each tier."""

from ctrlcot.report.diagnostics import tier_lengths
from stages.harness.stage import Stage
from stages.reporting import by_run, publish


def run(stage: Stage) -> None:
    table = tier_lengths(stage.experiment, by_run(stage, "hra"))
    metrics: dict[str, dict[str, float]] = {}
    for row in table.rows:
        if row["Traces"]:
            metrics.setdefault(row["Run"], {})[row["Tier"]] = round(row["Tokens"], 2)
    publish(stage, [table], metrics)
