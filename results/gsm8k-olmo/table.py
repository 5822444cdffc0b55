"""The table and the figure of a folder of outputs, with no model run. Usage: table.py validation|test"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import study

from ctrlcot.report import figures
from ctrlcot.report.changes import Measures, changes, changes_table
from ctrlcot.report.scores import Scores, cell, mean_tokens
from ctrlcot.report.table import Table, renderings
from ctrlcot.report.tables import figures as columns
from ctrlcot.store.files import write_text
from ctrlcot.store.records import NO_STRENGTH, Trace

RIVALS = ("Original", "FS-BoN", "Concise examples", "TokenSkip")


def _measures(traces: Sequence[Trace]) -> Measures:
    return {"accuracy": [t.correct for t in traces], "total_tokens": [t.total_tokens for t in traces]}


def _label(trace: Trace) -> str:
    return trace.method if trace.variant == NO_STRENGTH else f"{trace.method}, {trace.variant}"


def report(part: str, into: Path) -> str:
    folder = study.folder(part)
    # The study counts every token that the model wrote, the answer line too.
    files = [[replace(t, tokens=t.total_tokens) for t in study.load(file, part)] for file in folder.glob("*.jsonl")]
    if not files:
        raise SystemExit(f"{folder} has no outputs")
    rows = {_label(own[0]): own for own in sorted(files, key=lambda own: -mean_tokens(own))}
    original = mean_tokens(rows["Original"]) if "Original" in rows else 0
    scores: Scores = {}
    lines = []
    for own in rows.values():
        found = scores.setdefault(own[0].method, {})[own[0].variant] = cell(own, original)
        lines.append({"Method, and what was asked": _label(own[0])} | columns(found) | {"Tokens": None, "TE": None})
    note = f"OLMo-2 1B on {len(files[0])} {part} problems of GSM8K. Every token that the model wrote is counted."
    tables = [Table("Accuracy and length", lines, [note])]
    for rival in [label for method in RIVALS for label, own in rows.items() if own[0].method == method]:
        found = {name: changes(_measures(own), _measures(rows[rival])) for name, own in rows.items()}
        tables.append(changes_table(rival, found))
    plot = figures.curves("OLMo-2 1B on GSM8K", {f"{part.title()} rows": scores}, length="total_tokens")
    figures.save_plot(plot, note, into / "figure")
    write_text(into / "table.md", text := renderings(tables)["md"])
    return text


if __name__ == "__main__":
    if sys.argv[1:] not in (["validation"], ["test"]):
        raise SystemExit(__doc__)
    print(report(sys.argv[1], study.folder(sys.argv[1])))
