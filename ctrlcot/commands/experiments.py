"""`ctrlcot select`: experiments.yaml holds every experiment, and params.yaml spells out the one that runs."""

import io
import json
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ctrlcot.config import PARAMS, Experiment, Resources, read_params, read_yaml, validated
from ctrlcot.console import UserError, say
from ctrlcot.store.digest import digest
from ctrlcot.store.files import write_text

EXPERIMENTS = Path("experiments.yaml")
_HEADER = "# What runs now. Edit it, or take another experiment with `ctrlcot select`. docs/params.md has every key.\n"


def _as_yaml(value: Any) -> str:
    """With no anchors, as `dvc exp run -S` would change all that share one."""
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 200
    yaml.dump(json.loads(json.dumps(value)), text)
    return text.getvalue()


def store_experiment(experiment: dict[str, Any], name: str) -> None:
    """Add an experiment to experiments.yaml, unless it is there. Its name gets a suffix if it is taken."""
    stored = read_yaml(EXPERIMENTS)["experiments"]
    if experiment not in stored.values():
        name = f"{name}-{digest(experiment)[:6]}" if name in stored else name
        text, entry = EXPERIMENTS.read_text(encoding="utf-8"), textwrap.indent(_as_yaml({name: experiment}), "  ")
        text = f"{text.rstrip()}\n\n{entry}"
        if name not in YAML(typ="safe").load(text)["experiments"]:
            raise UserError(f"`{name}` cannot be kept in {EXPERIMENTS}; make `experiments` the last part of that file")
        write_text(EXPERIMENTS, text)
        say(f"Kept your settings in {EXPERIMENTS}, as the experiment `{name}`.")


def write_params(experiment: dict[str, Any], resources: dict[str, Any], selected: str, file: Path = PARAMS) -> None:
    experiment = {key: experiment[key] for key in Experiment.model_fields if key in experiment} | experiment
    parts = [{"experiment": experiment}, {"resources": Resources().model_dump() | resources}]
    write_text(file, "\n".join([_HEADER, *map(_as_yaml, parts), f"selected: '{selected}'\n"]))


def select_experiment(name: str) -> None:
    """Changes to params.yaml stay while the same experiment is selected again, and are stored before any other is."""
    params, experiments = read_params() if PARAMS.exists() else {}, read_yaml(EXPERIMENTS)["experiments"]
    if name not in experiments:
        raise UserError(f"{EXPERIMENTS} has no experiment `{name}`; use {', '.join(experiments)}")
    wanted, current = experiments[name], params.get("experiment", {})
    validated(Experiment, wanted, f"{EXPERIMENTS}: {name}")
    edited = current and digest(current) != params.get("selected")
    if digest(wanted) != params.get("selected"):
        if edited:
            store_experiment(current, current.get("name", "edited"))
        write_params(wanted, params.get("resources", {}), digest(wanted))
    elif edited:
        say(f"{PARAMS} holds `{name}` already, with your changes.")
