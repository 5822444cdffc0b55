"""Whether a trained model on disk is the one that the project describes now. git does not switch `artifacts/`."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctrlcot.config import PARAMS, load_params, read_yaml
from ctrlcot.console import UserError
from ctrlcot.store.digest import digest_files
from ctrlcot.store.files import files_under, read_json
from ctrlcot.store.project import ARTIFACTS, MANIFEST, reasoner_folder

_ANYWAY = "`ctrlcot export --as-trained` takes it as it is"
_USERS_KEYS = ("budgets", "lengths", "columns", "options")


def _lineage(output: Path, project: Path) -> Iterator[dict[str, Any]]:
    """The manifest of a stage's output, and those of all that it was made from."""
    waiting, seen = [output], {output}
    while waiting:
        manifest = read_json(project / waiting.pop() / MANIFEST)
        yield manifest
        for read in map(Path, manifest["files"]):
            owners = (folder for folder in read.parents if (project / folder / MANIFEST).exists())
            if read.is_relative_to(ARTIFACTS) and (owner := next(owners, output)) not in seen:
                seen.add(owner)
                waiting.append(owner)


def _differences(then: Any, now: Any, key: str) -> Iterator[str]:
    """A key that only one side has came or went with a release, unless users name the keys. `watch` shapes nothing."""
    if isinstance(then, dict) and isinstance(now, dict) and not key.endswith(_USERS_KEYS):
        for name in sorted(then.keys() & now.keys() - {"watch"}):
            yield from _differences(then[name], now[name], f"{key}.{name}")
    elif then != now:
        yield key


def _changes(manifest: dict[str, Any], params: dict[str, Any], project: Path) -> Iterator[str]:
    for key, then in manifest["params"].items():
        for name in reversed(key.split(".")):
            then = {name: then}
        yield from (change.removeprefix(".") for change in _differences(then, params, ""))
    for name, then in manifest.get("data", {}).get("files", {}).items():
        if (project / name).exists() and digest_files(project / name) != then:
            yield name


def _dvcs_hash(folder: Path) -> str:
    from dvc_data.hashfile.hash_info import HashInfo
    from dvc_data.hashfile.tree import Tree

    tree = Tree()
    for file in files_under(folder):
        md5 = hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()
        tree.add(file.relative_to(folder).parts, None, HashInfo("md5", md5))
    tree.digest()
    return tree.oid


def require_current(run: str, output: Path, project: Path) -> None:
    """A run that params.yaml no longer has is taken as it was trained, as nothing else could be meant."""
    params = load_params(project / PARAMS).model_dump(mode="json")
    if run not in params["experiment"]["runs"] or not (project / output / MANIFEST).exists():
        return
    stages = read_yaml(lock)["stages"].values() if (lock := project / "dvc.lock").exists() else []
    locked = [out for stage in stages for out in stage.get("outs", []) if out["path"] == output.as_posix()]
    if locked and locked[0]["md5"] != _dvcs_hash(project / output):
        train = "`make train_plus`" if output == reasoner_folder(run, "plus") else "`make train`"
        remedy = "`dvc checkout` to get that one" if locked[0]["nfiles"] else train
        raise UserError(f"{output} is not the one in dvc.lock, as after a `git checkout`; run {remedy}, or {_ANYWAY}")
    for manifest in _lineage(output, project):
        for change in _changes(manifest, params, project):
            raise UserError(f"{change} has changed since {output} was trained; run `dvc repro`, or {_ANYWAY}")
