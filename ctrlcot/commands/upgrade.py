"""`ctrlcot upgrade`: carry the params, the pipeline and the stored results of commit 55b5d73 over."""

import json
from pathlib import Path
from typing import Any

from ctrlcot.commands.experiments import EXPERIMENTS, store_experiment, write_params
from ctrlcot.commands.init import NOTHING_ON_DISK, copy_pipeline, pipeline_files
from ctrlcot.config import PARAMS, Experiment, read_yaml, validated
from ctrlcot.console import UserError, say
from ctrlcot.pruning.teacher import RULES
from ctrlcot.store.digest import PACKAGE, digest
from ctrlcot.store.files import copy, remove, write_text
from ctrlcot.store.project import ARTIFACTS, CALIBRATION, MANIFEST, make_folders, reasoner_folder

BEFORE = Path("before-upgrade")
_THINKING_CAP = 4096  # What `init` gave a thinking model, nearly all of whose traces TokenSkip's filter would drop.


def _converted(old: dict[str, Any]) -> dict[str, Any]:
    """Each run used to list its own studies. Now each study lists its runs, and all of them get all its values."""
    new = json.loads(json.dumps(old).replace('"stages/__init__.py"', json.dumps(NOTHING_ON_DISK)))
    new["methods"] = {"prompted": ["lc-prompt", "truncation"], "trained": ["tokenskip"]}
    new["lpd"]["task"] = {}
    if new["lpd"]["teacher"]["model"] != RULES:
        new["lpd"]["teacher"].setdefault("temperature", 0.3)  # It was the default, and paid replies are kept under it.
    for name, run in new["runs"].items():
        run |= {"options": {}, "task": {}, "tokenskip_longest": 500 if run["cap"] < _THINKING_CAP else None}
        listed = {
            "ablations": run.pop("ablations"),
            "min_ratios": run.pop("min_ratios"),
            "seeds": run.pop("more_seeds"),
            "sweeps": [sweep for sweep in ("mild", "strong") if run[sweep]["strengths"]],
            "transfer": list(run["dataset"].get("other_tests", {})),
            "controls": run.pop("controls"),
        }
        if run.pop("plus") is not None:
            new["methods"]["trained"] = ["tokenskip", "plus"]
        for key, values in listed.items():
            study = new.setdefault(key, {"runs": [], "each": []})
            study["runs"] += [name] * bool(values)
            study["each"] += [value for value in values if value not in study["each"]]
    return new


def _carry_plus_over() -> None:
    """ctrlcot-plus had a folder for each of its steps."""
    for old in ARTIFACTS.glob("plus/*/plus"):
        new = reasoner_folder(old.parent.name, "plus")
        for part in ("train_bcr/adapter", f"train_bcr/{MANIFEST}", f"eval_bcr/{CALIBRATION}"):
            copy(old / part, new / Path(part).name)


def _keep_settings() -> None:
    """DVC's remotes and the licence stay the user's, and so does whatever they had git or DVC ignore."""
    for name in (".dvc/config", "LICENSE"):
        if (BEFORE / name).exists():
            copy(BEFORE / name, Path(name))
    for file in map(Path, (".gitignore", ".dvcignore")):
        if (BEFORE / file).exists():
            new, old = (each.read_text(encoding="utf-8").splitlines() for each in (file, BEFORE / file))
            write_text(file, "\n".join(new + [line for line in old if line not in [*new, "/artifacts/"]]) + "\n")


def upgrade_project() -> None:
    old = read_yaml(PARAMS)
    if "catalogue" not in old:
        return say("This project is up to date.")
    try:
        experiment = _converted(old["experiment"])
        others = {name: _converted(each) for name, each in old["experiments"].items()}
    except KeyError as error:
        raise UserError(f"an experiment in {PARAMS} lacks the key {error}; add it, and run this again") from None
    # In a clone, git has brought the new pipeline. A project from `init` has its own copy.
    replaced = [] if PACKAGE.parent.samefile(".") else ["ctrlcot", *pipeline_files()]
    for name in [PARAMS.name, "dvc.lock", *replaced]:
        if Path(name).exists() and not (BEFORE / name).exists():
            copy(Path(name), BEFORE / name)
    if replaced:
        for name in ("ctrlcot", "stages"):
            remove(Path(name))
        copy_pipeline(Path())
        _keep_settings()
    make_folders()
    _carry_plus_over()
    for name, each in others.items():
        store_experiment(each, name)
    write_params(experiment, old["resources"], digest(experiment) if experiment in others.values() else "")
    say(f"Upgraded. The files that were replaced are in {BEFORE}/, and your experiments are in {EXPERIMENTS}.")
    validated(Experiment, experiment, PARAMS)
    return None
