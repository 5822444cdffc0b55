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

_KINDS = ("bcr", "bfr", "plus")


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


def trained(
    run: str, kinds: Sequence[str], project: Path = Path(), current: bool = True
) -> tuple[Chat, dict[str, Any]]:
    """The backbone as a run's reasoners of these kinds use it, and the run's params that they were trained under.

    If `current`, they must be what the project would train now.
    """
    manifests = {kind: file for kind in _KINDS if (file := project / reasoner_folder(run, kind) / MANIFEST).exists()}
    if not manifests:
        outputs = [folder for kind in _KINDS for folder in project.glob(str(reasoner_folder("*", kind)))]
        runs = sorted({read_json(folder / MANIFEST)["run"] for folder in outputs if (folder / MANIFEST).exists()})
        remedy = f"use {', '.join(runs)}" if runs else "run `make train`, or `make train_plus` for --plus"
        raise UserError(f"no run `{run}` has been trained here; {remedy}")
    # The run's other reasoners may be older, since each has a target of its own.
    own = [read_json(manifests[kind]) for kind in kinds if kind in manifests]
    chat = read_chat(project / ARTIFACTS / "backbone" / run / "model.json", project)
    if any(chat.model.revision not in manifest["models"].values() for manifest in own if "models" in manifest):
        raise UserError(f"the adapters of `{run}` were trained on another backbone; run `dvc repro`")
    for kind in kinds if current else ():
        require_current(run, reasoner_folder(run, kind), project)
    read = (pair for manifest in reversed(own) for pair in manifest["params"].items())
    params = {key.removeprefix(f"experiment.runs.{run}."): value for key, value in read}
    return chat.of_method("plus", params.get("options", {})) if "plus" in kinds else chat, params
