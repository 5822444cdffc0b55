"""What is done before a run: checking the params, and downloading."""

from difflib import get_close_matches
from pathlib import Path
from symtable import symtable

from ctrlcot.config import GRADERS, OWN_FORMAT, Dataset, Experiment, ModelSource, OurOptions, load_params
from ctrlcot.console import UserError, say
from ctrlcot.data.problems import load_problems, local_file
from ctrlcot.grading.own import load_grader
from ctrlcot.model.models import Model
from ctrlcot.store.digest import PACKAGE, digest_files
from ctrlcot.store.files import read_json
from ctrlcot.store.project import ARTIFACTS, LPD, MANIFEST, make_folders

_NEARLY = 0.8  # difflib's ratio


def _method_files() -> dict[str, Path]:
    """A project's own method takes the place of ours of that name."""
    return {file.stem: file for folder in (PACKAGE / "methods", Path("methods")) for file in folder.glob("[!_]*.py")}


def _check_methods(experiment: Experiment) -> None:
    """Read each method's file without running it. A control may be trained or not."""
    listed = {"methods.prompted": experiment.methods.prompted, "methods.trained": experiment.methods.trained}
    files = _method_files()
    for key, names in (listed | {"controls.each": experiment.controls.each}).items():
        for name in names:
            if name == "original" or not (file := files.get(name.replace("-", "_"))):
                known = ", ".join(sorted(stem.replace("_", "-") for stem in files.keys() - {"original"}))
                raise UserError(f"{key} names `{name}`; write a method of that name in methods/, or use {known}")
            try:
                defined = symtable(file.read_text(encoding="utf-8-sig"), str(file), "exec").get_identifiers()
            except SyntaxError as error:
                raise UserError(f"{file}, line {error.lineno}: {error.msg}") from None
            if "answer" not in defined:
                raise UserError(f"{file} has no function `answer(lab, model)`; see docs/adding-a-method.md")
            if key in listed and key != (right := "methods.trained" if "examples" in defined else "methods.prompted"):
                raise UserError(
                    f"{key} names `{name}`, but it belongs under {right}, as `examples` marks a trained one"
                )


def _check_options(experiment: Experiment) -> None:
    """Any key is free for users, except one that is nearly ours and that none of their code names."""
    ours = [*OurOptions.model_fields, *(name + OWN_FORMAT for name in _method_files())]
    code = [file.read_bytes() for folder in ("methods", "stages") for file in Path(folder).rglob("*.py")]
    for name, run in experiment.runs.items():
        for key in run.options:
            meant = get_close_matches(key, ours, n=1, cutoff=_NEARLY)
            if meant and key not in ours and not any(key.encode() in text for text in code):
                raise UserError(f"no method reads `{key}` in the options of `{name}`; did you mean `{meant[0]}`?")


def _refuse_stale_data(stage: str, key: str, dataset: Dataset) -> None:
    """DVC cannot watch CTRLCOT_DATA_DIR, so it would keep splits that were made from other files."""
    made = ARTIFACTS / "data" / key / MANIFEST
    mirrored = [file for source in dataset.sources if source.mirror and (file := local_file(source))]
    if mirrored and made.exists():
        manifest = read_json(made)
        same_params = list(manifest["params"].values()) == [dataset.model_dump(mode="json")]
        if same_params and not {digest_files(file) for file in mirrored} <= set(manifest["data"]["files"].values()):
            raise UserError(f"CTRLCOT_DATA_DIR holds other data than `{stage}` read; run `dvc repro -f -s {stage}`")


def check_project(call_teacher: bool = False) -> None:
    from ctrlcot.pruning.teacher import require_key, try_out

    experiment = load_params().experiment
    _check_methods(experiment)
    _check_options(experiment)
    for task in {experiment.lpd.task, *(run.task for run in experiment.runs.values())}:
        if task.grader:
            load_grader(GRADERS / f"{task.grader}.py")
    make_folders()
    _refuse_stale_data("lpd_data", LPD, experiment.lpd.dataset)
    for name, run in experiment.runs.items():
        _refuse_stale_data(f"data@{name}", name, run.dataset)
    teacher = experiment.lpd.teacher
    made = ARTIFACTS / "labels" / LPD / MANIFEST
    answered = read_json(made)["params"].get("experiment.lpd.teacher", {}) if made.exists() else {}
    # Once this teacher has answered, it is needed only if a stage has new calls to make.
    if any(answered.get(key) != getattr(teacher, key) for key in ("model", "base_url", "temperature")):
        (try_out if call_teacher else require_key)(teacher)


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
