"""Load the problems, and split them into test, validation, D_A and D_B."""

from pathlib import Path

from ctrlcot.core.console import say
from ctrlcot.core.digest import digest_files
from ctrlcot.data.problems import local_file
from ctrlcot.data.splits import load_splits
from ctrlcot.grading.grader import self_check
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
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
