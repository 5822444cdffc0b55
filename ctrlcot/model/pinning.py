"""A project's models, pinned to their exact weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctrlcot.console import UserError
from ctrlcot.model.models import Model
from ctrlcot.store.files import read_json, write_json
from ctrlcot.store.fresh import require_current
from ctrlcot.store.project import ARTIFACTS, MANIFEST, reasoner_folder


def write_model(file: Path, model: Model) -> None:
    """Pin a model to its hub commit or, if it is on disk, to the hash of its files."""
    write_json(file, {"model": model.name, "revision": model.fingerprint})


def read_model(file: Path, project: Path = Path()) -> Model:
    pinned = read_json(file)
    model = Model.named(pinned["model"], pinned["revision"], project)
    if model.on_disk and model.fingerprint != model.revision:
        raise UserError(f"the files of `{model.name}` have changed since it was pinned; run `dvc repro`")
    return model


def trained(run: str, project: Path = Path(), current: Sequence[str] = ()) -> tuple[Model, dict[str, Any]]:
    """The backbone of a trained run, and the params that it was trained under.

    The reasoners named in `current` must be what the project would train now.
    """
    reasoners = [project / reasoner_folder(run, kind) / MANIFEST for kind in ("bcr", "bfr", "plus")]
    manifests = [read_json(file) for file in reasoners if file.exists()]
    if not manifests:
        runs = sorted(file.parent.name for file in (project / ARTIFACTS).glob(f"train_bcr/*/{MANIFEST}"))
        raise UserError(
            f"no run `{run}` has been trained here; " + (f"use {', '.join(runs)}" if runs else "run `make train`")
        )
    for kind in current:
        require_current(run, reasoner_folder(run, kind), project)
    model = read_model(project / ARTIFACTS / "backbone" / run / "model.json", project)
    if any(model.revision not in manifest["models"].values() for manifest in manifests if "models" in manifest):
        raise UserError(f"the adapters of `{run}` were trained on another backbone; run `dvc repro`")
    return model, {key: value for manifest in reversed(manifests) for key, value in manifest["params"].items()}
