"""Where a project keeps its stages' outputs: `artifacts/STAGE/RUN/`, each with a manifest."""

from pathlib import Path
from typing import Any

from ctrlcot.core.errors import UserError
from ctrlcot.core.files import read_json, write_json
from ctrlcot.core.models import Model

ARTIFACTS = Path("artifacts")
LPD = "lpd"  # The name that the pruner's stages have in place of a run's.
MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
CALIBRATION = "calibration.json"
EXPORT_NOTE = "ctrlcot.json"
EXPORT_FORMAT = 2


def write_model(file: Path, model: Model) -> None:
    """Pin a model to its hub commit or, if it is on disk, to the hash of its files."""
    write_json(file, {"model": model.name, "revision": model.fingerprint})


def read_model(file: Path, project: Path = Path()) -> Model:
    pinned = read_json(file)
    model = Model.named(pinned["model"], pinned["revision"], project)
    if model.on_disk and model.fingerprint != model.revision:
        raise UserError(f"the files of `{model.name}` have changed since it was pinned; run `dvc repro`")
    return model


def folder_of(stage: str, run: str, plus: bool = False) -> Path:
    """A stage's output, for the paper's method or for ctrlcot-plus."""
    return ARTIFACTS / "plus" / run / "plus" / stage if plus else ARTIFACTS / stage / run


def trained(run: str, project: Path = Path()) -> tuple[Model, dict[str, Any]]:
    """The backbone of a trained run, and the manifest of its reasoner's training."""
    artifacts = project / ARTIFACTS
    runs = sorted(folder.name for folder in artifacts.glob("train_bcr/*/"))
    if run not in runs:
        raise UserError(
            f"no run `{run}` has been trained here; " + (f"use {', '.join(runs)}" if runs else "run `make table1`")
        )
    model = read_model(artifacts / "backbone" / run / "model.json", project)
    stages = [folder_of("train_bcr", run), folder_of("train_bfr", run), folder_of("train_bcr", run, plus=True)]
    manifests = [read_json(project / stage / MANIFEST) for stage in stages if (project / stage).exists()]
    if any(model.revision not in manifest["models"].values() for manifest in manifests):
        raise UserError(f"the adapters of `{run}` were trained on another backbone; run `dvc repro`")
    return model, manifests[0]
