"""`make bench` and `make bench-gpu`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from benchmarks import generate, grade, memory, prune, train
from benchmarks.measure import Rows
from ctrlcot.console import UserError, one_line_errors
from ctrlcot.model import hardware
from ctrlcot.store.files import read_json, write_json

RESULTS = Path(__file__).with_name("results.json")
ROWS: dict[str, dict[str, Callable[[], Rows]]] = {
    "cpu": {
        "generate_cpu_small": generate.on_cpu_small,
        "generate_cpu": generate.on_cpu,
        "generate_cpu_shared": generate.on_cpu_shared,
        "prune": prune.run,
        "grade": grade.run,
        "train_cpu": train.on_cpu,
    },
    "gpu": {
        "train_gpu": train.on_gpu,
        "memory_gpu": memory.on_gpu,
        "generate_gpu": partial(generate.on_gpu, "generate_gpu", 64),
        "generate_gpu_continuous": partial(generate.on_gpu, "generate_gpu_continuous", 256),
    },
}


@click.command()
@click.argument("kind", type=click.Choice(list(ROWS)))
@click.argument("names", nargs=-1, type=click.Choice([name for rows in ROWS.values() for name in rows]))
def main(kind: str, names: tuple[str, ...]) -> None:
    with one_line_errors():
        if kind == "gpu" and not hardware.gpus():
            raise UserError("there is no GPU here; run `make bench` for the CPU rows")
        for name in (name for name in ROWS[kind] if name in names or not names):
            rows = {
                f"{key}, {row['dtype']}" if "dtype" in row else key: row | {"hardware": hardware.describe()}
                for key, row in ROWS[kind][name]().items()
            }
            click.echo(json.dumps(rows, indent=2))
            write_json(RESULTS, read_json(RESULTS) | rows)


if __name__ == "__main__":
    main()
