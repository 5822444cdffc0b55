"""What is done before a run: checking the params, and downloading."""

import re

from ctrlcot.core.config import PARAMS, Dataset, Experiment, ModelSource, load_params
from ctrlcot.core.console import say
from ctrlcot.core.digest import digest_files
from ctrlcot.core.errors import UserError
from ctrlcot.core.files import read_json, write_text
from ctrlcot.core.models import Model
from ctrlcot.core.project import ARTIFACTS, LPD, MANIFEST
from ctrlcot.data.problems import load_problems, local_file


def select_experiment(name: str) -> None:
    text = PARAMS.read_text(encoding="utf-8")
    names = re.findall(r"&experiment-([\w-]+)", text)
    if name not in names:
        raise UserError(f"{PARAMS} has no experiment `{name}`; use {', '.join(names)}")
    write_text(PARAMS, re.sub(r"(?m)^experiment:.*$", f"experiment: *experiment-{name}", text))


def _refuse_stale_data(stage: str, key: str, dataset: Dataset) -> None:
    """DVC cannot watch CTRLCOT_DATA_DIR, so it would keep splits that were made from other files."""
    made = ARTIFACTS / "data" / key / MANIFEST
    mirrored = [file for source in dataset.sources if source.mirror and (file := local_file(source))]
    if mirrored and made.exists():
        manifest = read_json(made)
        same_params = list(manifest["params"].values()) == [dataset.model_dump(mode="json")]
        if same_params and not {digest_files(file) for file in mirrored} <= set(manifest["data"]["files"].values()):
            raise UserError(f"CTRLCOT_DATA_DIR holds other data than `{stage}` read; run `dvc repro -f -s {stage}`")


def check_project() -> None:
    from ctrlcot.pruning.teacher import require_key

    experiment = load_params().experiment
    _refuse_stale_data("lpd_data", LPD, experiment.lpd.dataset)
    for name, run in experiment.runs.items():
        _refuse_stale_data(f"data@{name}", name, run.dataset)
    teacher = experiment.lpd.teacher
    made = ARTIFACTS / "labels" / LPD / MANIFEST
    # Once this teacher has answered, its key is needed only if a stage has new calls to make.
    if not (made.exists() and read_json(made)["params"]["experiment.lpd.teacher"] == teacher.model_dump()):
        require_key(teacher)


def model_sources(experiment: Experiment) -> list[ModelSource]:
    backbones = [run.backbone for run in experiment.runs.values()]
    return list(dict.fromkeys([*backbones, experiment.lpd.backbone, experiment.lpd.pruner]))


def fetch_all() -> None:
    experiment = load_params().experiment
    for source in model_sources(experiment):
        model = Model(source.model, source.revision)
        say(f"{model.name}: {model.weights}")
    datasets = [experiment.lpd.dataset, *(run.dataset for run in experiment.runs.values())]
    for data in {source.model_dump_json(): source for each in datasets for source in each.sources}.values():
        if data.hub:
            say(f"{data.hub}, {data.split}: {len(load_problems(data, data.split, 0))} problems")
    say("Everything is here. Where there is no network, set HF_HUB_OFFLINE=1.")
