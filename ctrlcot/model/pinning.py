"""A project's models, pinned to their exact weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctrlcot.config import GRADERS, PAPERS_TASK, Task
from ctrlcot.console import UserError
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.digest import digest, digest_files
from ctrlcot.store.files import files_under, read_json, write_json
from ctrlcot.store.fresh import require_current
from ctrlcot.store.project import ARTIFACTS, MANIFEST, reasoner_folder


def write_model(file: Path, model: Model, task: Task = PAPERS_TASK) -> None:
    """Pin a model to its hub commit or, if it is on disk, to the hash of its files.

    Its task goes with it, and the hash of the graders, so whatever uses the model runs again when either changes.
    """
    pinned = {"model": model.name, "revision": model.fingerprint, "task": task.model_dump(exclude_defaults=True)}
    write_json(file, pinned | ({"graders": digest_graders()} if task.grader else {}))


def digest_graders() -> str:
    return digest({file.as_posix(): digest_files(file) for file in files_under(GRADERS) if file.suffix != ".pyc"})


def read_chat(file: Path, project: Path = Path()) -> Chat:
    return Chat(read_model(file, project), Task(**read_json(file).get("task", {})))


def read_model(file: Path, project: Path = Path()) -> Model:
    pinned = read_json(file)
    model = Model.named(pinned["model"], pinned["revision"], project)
    if model.on_disk and model.fingerprint != model.revision:
        raise UserError(f"the files of `{model.name}` have changed since it was pinned; run `dvc repro`")
    return model


def trained(run: str, project: Path = Path(), current: Sequence[str] = ()) -> tuple[Chat, dict[str, Any]]:
    """The backbone of a trained run, and the params that it was trained under.

    The reasoners named in `current` must be what the project would train now.
    """
    reasoners = [project / reasoner_folder(run, kind) / MANIFEST for kind in ("bcr", "bfr", "plus")]
    manifests = [read_json(file) for file in reasoners if file.exists()]
    if not manifests:
        outputs = [folder for kind in ("bcr", "plus") for folder in project.glob(str(reasoner_folder("*", kind)))]
        runs = sorted({read_json(folder / MANIFEST)["run"] for folder in outputs if (folder / MANIFEST).exists()})
        remedy = f"use {', '.join(runs)}" if runs else "run `make train`, or `make train_plus` for --plus"
        raise UserError(f"no run `{run}` has been trained here; {remedy}")
    chat = read_chat(project / ARTIFACTS / "backbone" / run / "model.json", project)
    if any(chat.model.revision not in manifest["models"].values() for manifest in manifests if "models" in manifest):
        raise UserError(f"the adapters of `{run}` were trained on another backbone; run `dvc repro`")
    for kind in current:
        require_current(run, reasoner_folder(run, kind), project)
    return chat, {key: value for manifest in reversed(manifests) for key, value in manifest["params"].items()}
