"""Runs one stage: `stages/harness/run MODULE:FUNCTION [RUN [EACH]]`. Its output is artifacts/FUNCTION/RUN/EACH."""

import gc
import os
from importlib import import_module

import click

from ctrlcot.console import one_line_errors, say
from stages.harness.devices import DeviceNeeded, hold_gpus, refuse_copies, relaunch, relaunched
from stages.harness.stage import Stage


@click.command()
@click.argument("name")
@click.argument("key", default="all")
@click.argument("each", default="")
@click.option("--gpu", is_flag=True, help="The stage loads a model by itself, and so takes its GPU from the start.")
def main(name: str, key: str, each: str, gpu: bool) -> None:
    # The collector's default pace costs PyTorch and transformers over a second of their import.
    gc.set_threshold(200_000)
    module, _, function = name.partition(":")
    with one_line_errors():
        stage = Stage(function or module, key, each)
        refuse_copies(stage.resources.launcher)
        if "DVC_STAGE" in os.environ and not relaunched():
            say(f"== {os.environ['DVC_STAGE']}")
        try:
            if gpu:
                stage.before_computing(None)
            with hold_gpus(stage.resources.gpus_per_stage if relaunched() else 0):
                stage.publish(getattr(import_module(f"stages.{module}"), function or "run"))
        except DeviceNeeded:
            relaunch(stage.resources.launcher)


main()
