"""Runs one stage: `stages/harness/run STAGE [RUN]`."""

import gc
from importlib import import_module
from pathlib import Path

import click

from ctrlcot.core.errors import one_line_errors
from stages.harness.devices import hold_gpus, relaunch
from stages.harness.stage import Stage


@click.command()
@click.argument("name")
@click.argument("key", default="all")
@click.option("--gpu", is_flag=True, help="The stage runs a model: send it to the launcher, and give it a GPU.")
@click.option("--script", help="The script in stages/, if it is not named after the stage.")
@click.option("--variant", type=(str, Path), help="Run as a step of this variant, inside this folder.")
def main(name: str, key: str, gpu: bool, script: str | None, variant: tuple[str, Path] | None) -> None:
    # The collector's default pace costs PyTorch and transformers over a second of their import.
    gc.set_threshold(200_000)
    with one_line_errors():
        stage = Stage(name, key, variant)
        if gpu:
            relaunch(stage.resources.launcher)
        with hold_gpus(stage.resources.gpus_per_stage if gpu else 0), stage.publishing():
            import_module(f"stages.{script or name}").run(stage)
    gc.freeze()


main()
