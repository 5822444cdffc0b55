"""The stages that check and pin what a run starts from."""

from pathlib import Path

from ctrlcot.config import PAPERS_TASK, ModelSource, Task
from ctrlcot.console import say
from ctrlcot.data.problems import local_file
from ctrlcot.data.splits import load_splits
from ctrlcot.grading.grader import self_check
from ctrlcot.model.fit import require_backbone_fits, require_pruner_fits
from ctrlcot.model.models import Model
from ctrlcot.model.pinning import write_model
from ctrlcot.store.digest import digest_files
from stages.harness.stage import Stage


def data(stage: Stage) -> None:
    """Load the problems, and split them into test, validation, D_A and D_B."""
    self_check()  # Now, rather than after hours of generation.
    dataset = stage.params.dataset
    for source in dataset.sources:
        if source.file:
            stage.watch(Path(source.file))
    splits = load_splits(dataset)
    for part, problems in splits.items():
        stage.save(f"{part}.jsonl", problems)
    stage.about["data"] = {
        "files": {str(file): digest_files(file) for file in map(local_file, dataset.sources) if file},
        "splits": {part: digest_files(stage.out / f"{part}.jsonl") for part in splits},
    }
    say(f"{dataset.name}: " + ", ".join(f"{len(problems)} {part}" for part, problems in splits.items()))


def _pin(stage: Stage, source: ModelSource, task: Task = PAPERS_TASK) -> Model:
    model = Model(source.model, source.revision)
    if model.on_disk:
        stage.watch(Path(model.name))
    write_model(stage.out / "model.json", model, task)
    stage.about["models"] = {model.name: model.fingerprint}
    return model


def backbone(stage: Stage) -> None:
    """Pin the backbone to its exact weights and its task, and check that this machine can hold it."""
    model, decoding = _pin(stage, stage.params.backbone, stage.params.task), stage.params.decoding
    # Under a launcher, the model runs on another machine.
    if not stage.resources.launcher:
        require_backbone_fits(model, decoding.dtype)


def stock_pruner(stage: Stage) -> None:
    """Pin the stock LLMLingua-2 model, and check before the teacher is paid that this machine can train it."""
    model, schedule = _pin(stage, stage.lpd.pruner), stage.lpd.schedule
    if not stage.resources.launcher:
        require_pruner_fits(model, schedule.samples_per_step)
