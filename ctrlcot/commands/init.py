"""`ctrlcot init`: a new project, with its own copy of the pipeline."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from ctrlcot.commands.experiments import EXPERIMENTS, write_params
from ctrlcot.commands.graph import list_unbuilt
from ctrlcot.config import PARAMS, Dataset, DataSource, read_yaml, validated
from ctrlcot.console import UserError, say
from ctrlcot.data.problems import load_problems
from ctrlcot.data.splits import split
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.digest import PACKAGE, digest
from ctrlcot.store.files import atomic
from ctrlcot.store.project import make_folders
from ctrlcot.task import Prompt

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOTHING_ON_DISK = "stages/nothing-on-disk"
# Below this many training problems, Table 5's learning rate would take too few steps to teach anything.
_FEW_PROBLEMS = 1000


def _source(given: str, part: str, columns: Sequence[str]) -> DataSource:
    mapping: dict[str, list[str]] = {}
    for role, _, name in (column.partition("=") for column in columns):
        mapping.setdefault(role, []).append(name)
    if Path(given).exists() or Path(given).suffix.lower() in (".jsonl", ".json", ".csv", ".tsv", ".parquet", ".xlsx"):
        return validated(DataSource, {"file": given, "columns": mapping}, "--column")
    hub, *rest = given.split(":")
    origin = {"hub": hub, "configs": [config for config in rest[:1] if config], "split": [*rest[1:], part][0]}
    return validated(DataSource, origin | {"columns": mapping}, "--column")


def _experiment(model: Model, sources: dict[str, DataSource]) -> str:
    """The new project's experiment. It reads the problems, so that a bad file is refused now."""
    problems = {part: load_problems(source, part, 42) for part, source in sources.items()}
    validation = min(200, max(1, len(problems["train"]) // 10))
    plain = Dataset(name="your problems", train=DataSource(synthetic=1), watch=".", validation_size=validation)
    splits = split(problems["train"], problems.get("test"), plain)
    moved = {
        part: source.model_dump(exclude_defaults=True) | ({"file": _stored(part, source)} if source.file else {})
        for part, source in sources.items()
    }
    small, thinks = len(splits["a"] + splits["b"]) < _FEW_PROBLEMS, Chat(model).thinks
    template = jinja2.Template(
        (PACKAGE / "commands/experiment.yaml.jinja").read_text(encoding="utf-8"), trim_blocks=True
    )
    return template.render(
        model=str(Path(model.name).resolve()) if model.on_disk else model.name, on_disk=model.on_disk,
        sources=moved, validation=validation, small=small, gpu=bool(hardware.gpus()), thinks=thinks,
    )  # fmt: skip


def _stored(part: str, source: DataSource) -> str:
    return f"data/{part}{Path(str(source.file)).suffix.lower()}"


def pipeline_files() -> list[str]:
    return (PACKAGE / "commands/template.txt").read_text(encoding="utf-8").split()


def copy_pipeline(folder: Path) -> None:
    # A wheel carries the project's files in `template/`. In a checkout, they are the repository's own.
    origin = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parent
    skipped: Any = shutil.ignore_patterns("__pycache__", "template")
    shutil.copytree(PACKAGE, folder / "ctrlcot", ignore=skipped)
    for name in pipeline_files():
        (folder / name).parent.mkdir(exist_ok=True)
        if (origin / name).is_dir():
            shutil.copytree(origin / name, folder / name, ignore=skipped, dirs_exist_ok=True)
        else:
            shutil.copy(origin / name, folder / name)
    (folder / "stages/harness/run").chmod(0o755)


def init_project(folder: Path, model: str | None, train: str | None, test: str | None, columns: Sequence[str]) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; give a new folder")
    if test and not train:
        raise UserError("--test needs --train")
    if not shutil.which("git"):
        raise UserError("git is not installed, and a project needs it")
    backbone = Model(model or DEFAULT_MODEL)
    Chat(backbone).prompt_ids(Prompt("Has it a chat template?"))
    sources = {part: _source(given, part, columns) for part, given in (("train", train), ("test", test)) if given}
    experiment = _experiment(backbone, sources or {"train": DataSource(synthetic=120)})
    with atomic(folder.resolve()) as draft:
        copy_pipeline(draft)
        for part, source in sources.items():
            if source.file:
                (draft / "data").mkdir(exist_ok=True)
                shutil.copyfile(source.file, draft / _stored(part, source))
        with (draft / EXPERIMENTS).open("a", encoding="utf-8") as file:
            file.write(f"\n{experiment}\n")
        mine = read_yaml(draft / EXPERIMENTS)["experiments"]["mine"]
        write_params(mine, {}, digest(mine), draft / PARAMS)
        make_folders(draft)
        (draft / "README.md").write_text("A ctrlcot project. Run `make table1`, or `make help`.\n", encoding="utf-8")
        # The project runs in the environment that made it. A clone elsewhere installs from the lock.
        (draft / ".venv").symlink_to(sys.prefix)
        subprocess.run(["git", "init", "-q", draft], check=True)
    list_unbuilt(folder)
    say(f"Wrote {folder}. Its run is named `mine`. Next: cd {folder} && make table1")
