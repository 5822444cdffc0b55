"""Run a group of a run's variants. Each step is a process of its own, as vLLM never frees its GPU."""

import subprocess
import sys

from ctrlcot.core.console import say
from ctrlcot.core.errors import UserError
from ctrlcot.core.files import read_json
from ctrlcot.core.project import MANIFEST
from stages.harness.stage import Stage
from stages.harness.variants import variants


def run(stage: Stage) -> None:
    for name, variant in variants(stage.name, stage.params).items():
        for step in [*variant.steps, "grade"]:
            say(f"{stage.key}, {name}: {step}")
            script = "train" if step.startswith("train_") else variant.scripts.get(step, step)
            options = ["--script", script, "--variant", f"{stage.name}/{name}", str(stage.out / name)]
            if subprocess.run([sys.executable, "-m", "stages.harness", step, stage.key, *options]).returncode:
                raise UserError(f"the step `{step}` of the variant `{name}` failed, as shown above")
            manifest = read_json(stage.out / name / step / MANIFEST)
            stage.params_read |= set(manifest["params"])
            stage.modules_read |= set(manifest["modules"])
            stage.files_read = manifest["files"] | stage.files_read
