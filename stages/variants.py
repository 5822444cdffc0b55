"""Run a group of a run's variants, step by step."""

import gc
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from ctrlcot.core import hardware
from ctrlcot.core.console import say
from ctrlcot.core.errors import UserError
from ctrlcot.core.files import read_json
from ctrlcot.core.project import MANIFEST
from stages.harness.stage import Stage
from stages.harness.variants import variants


def _take(step: str, key: str, script: str, variant: str, folder: Path) -> None:
    """On a GPU each step is a process of its own, as vLLM frees its memory only by ending."""
    if hardware.gpus():
        options = ["--script", script, "--variant", variant, str(folder)]
        if subprocess.run([sys.executable, "-m", "stages.harness", step, key, *options]).returncode:
            raise UserError(f"the step `{step}` of `{variant}` failed, as shown above")
    else:
        stage = Stage(step, key, (variant, folder))
        with stage.publishing():
            import_module(f"stages.{script}").run(stage)
        gc.collect()


def run(stage: Stage) -> None:
    for name, variant in variants(stage.name, stage.params).items():
        for step in [*variant.steps, "grade"]:
            say(f"{stage.key}, {name}: {step}")
            script = "train" if step.startswith("train_") else variant.scripts.get(step, step)
            _take(step, stage.key, script, f"{stage.name}/{name}", stage.out / name)
            manifest = read_json(stage.out / name / step / MANIFEST)
            stage.params_read |= set(manifest["params"])
            stage.modules_read |= set(manifest["modules"])
            stage.files_read = manifest["files"] | stage.files_read
