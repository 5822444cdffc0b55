"""The paired difference in accuracy between every two rows of a run: `python -m benchmarks.paired FILE...`."""

import csv
import sys
from itertools import permutations
from pathlib import Path

import click

from ctrlcot.report.scores import gain, grouped
from ctrlcot.store import records


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(files: tuple[Path, ...]) -> None:
    """FILES are graded `traces.jsonl`. A variant's rows are named after its folder."""
    rows = {
        f"{file.parent.name} {method} {strength}": traces
        for file in map(Path.resolve, files)
        for (method, strength), traces in grouped(records.load(file, records.Trace)).items()
    }
    if len({frozenset(trace.id for trace in traces) for traces in rows.values()}) > 1:
        raise click.ClickException("the rows are not all of the same problems; give the files of one run")
    table = csv.writer(sys.stdout)
    table.writerow(["row", "against", "gain", "from", "to"])
    for (name, ours), (other, theirs) in permutations(rows.items(), 2):
        table.writerow([name, other, *gain(ours, theirs)])


if __name__ == "__main__":
    main()
