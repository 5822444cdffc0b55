"""Table 6: samples and training time. Timings vary, so it is kept out of metrics/."""

from ctrlcot.core.files import read_json
from ctrlcot.core.project import MANIFEST
from ctrlcot.report.diagnostics import training
from stages.harness.stage import Stage
from stages.reporting import publish

ADAPTERS = ["BCR", "MCG", "BFR", "TokenSkip"]


def run(stage: Stage) -> None:
    manifests = {
        run: {name: read_json(stage.input(f"train_{name.lower()}", MANIFEST, run)) for name in ADAPTERS}
        for run in stage.experiment.runs
    }
    publish(stage, [training(stage.experiment, manifests)], folder="report")
