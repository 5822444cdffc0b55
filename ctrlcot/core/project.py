"""Where a project keeps its stages' outputs: `artifacts/STAGE/RUN/`, each with a manifest."""

from pathlib import Path

from ctrlcot.core.errors import UserError
from ctrlcot.core.files import read_json, write_json
from ctrlcot.core.models import Model

ARTIFACTS = Path("artifacts")
LPD = "lpd"  # The name that the pruner's stages have in place of a run's.
MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1


def write_model(file: Path, model: Model) -> None:
    """Pin a model to its hub commit or, if it is on disk, to the hash of its files."""
    write_json(file, {"model": model.name, "revision": model.fingerprint})


def read_model(file: Path) -> Model:
    pinned = read_json(file)
    model = Model(pinned["model"], pinned["revision"])
    if model.on_disk and model.fingerprint != model.revision:
        raise UserError(f"the files of `{model.name}` have changed since it was pinned; run `dvc repro`")
    return model
