"""`ctrlcot init`: a new project, with its own copy of the pipeline."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2

from ctrlcot.commands.experiments import EXPERIMENTS, write_params
from ctrlcot.commands.graph import list_unbuilt
from ctrlcot.commands.lengths import Lengths, measure
from ctrlcot.config import GRADERS, PARAMS, Dataset, DataSource, Decoding, Task, read_yaml, validated
from ctrlcot.console import UserError, say
from ctrlcot.data.problems import load_problems
from ctrlcot.data.questions import common_system_prompt
from ctrlcot.data.rows import SUFFIXES
from ctrlcot.data.splits import split
from ctrlcot.grading.own import load_grader
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.digest import PACKAGE, digest
from ctrlcot.store.files import copy, files_under
from ctrlcot.store.project import make_folders
from ctrlcot.task import INSTRUCTION, SHORT_FORMAT, AnswerLine, Problem, Prompt

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOTHING_ON_DISK = "stages/nothing-on-disk"
# Below this many training problems, Table 5's learning rate would take too few steps to teach anything.
_FEW_PROBLEMS = 1000
# ctrlcot-plus's recipe is one epoch of this many problems. Fewer are gone over more often, for as many steps.
_PLUS_PROBLEMS, _MOST_EPOCHS = 400, 4
_GRADER = "mine"


def _source(given: str, part: str, columns: Mapping[str, list[str]]) -> DataSource:
    if Path(given).exists() or Path(given).suffix.lower() in SUFFIXES:
        return validated(DataSource, {"file": given, "columns": dict(columns)}, "--column")
    hub, *rest = given.split(":")
    origin = {"hub": hub, "configs": [config for config in rest[:1] if config], "split": [*rest[1:], part][0]}
    return validated(DataSource, origin | {"columns": dict(columns)}, "--column")


def _plus_format(task: Task, problems: Iterable[Problem]) -> str | None:
    """ctrlcot-plus's short answer line, unless the task counts on another or an answer needs a box."""
    line = AnswerLine(SHORT_FORMAT)
    fits = all("\n" not in p.gold and not line.reasoning(line.target("", p.gold)) for p in problems)
    return SHORT_FORMAT if fits and task.asking == INSTRUCTION and not task.grader else None


def _experiment(
    model: Model, sources: dict[str, DataSource], stored: dict[str, Path], cap: int | None,
    task: dict[str, Any], decoding: Decoding,
) -> str:  # fmt: skip
    """The new project's experiment. It reads the problems, so that a bad file is refused now."""
    problems = {part: load_problems(source, part, 42) for part, source in sources.items()}
    validation = min(200, max(1, len(problems["train"]) // 10))
    plain = Dataset(name="your problems", train=DataSource(synthetic=1), watch=".", validation_size=validation)
    splits = split(problems["train"], problems.get("test"), plain)
    moved = {
        part: source.model_dump(exclude_defaults=True) | ({"file": stored[part].as_posix()} if source.file else {})
        for part, source in sources.items()
    }
    if system := common_system_prompt(problem.question for own in problems.values() for problem in own):
        task = {"system": system} | task
    trained, chat = splits["a"] + splits["b"], Chat(model, Task(**task))
    lengths = Lengths.under(cap) if cap else measure(chat, trained, decoding)
    template = jinja2.Template(
        (PACKAGE / "commands/experiment.yaml.jinja").read_text(encoding="utf-8"), trim_blocks=True
    )
    return template.render(
        model=str(Path(model.name).resolve()) if model.on_disk else model.name, on_disk=model.on_disk,
        sources=moved, validation=validation, small=len(trained) < _FEW_PROBLEMS, gpu=bool(hardware.gpus()),
        thinks=chat.thinks, lengths=lengths, plus_epochs=min(_MOST_EPOCHS, ceil(_PLUS_PROBLEMS / len(trained))),
        plus_format=_plus_format(chat.task, chain.from_iterable(problems.values())),
        task=json.dumps({"thinking": None, "grader": None} | task, ensure_ascii=False),
        decoding=json.dumps({"engine": "auto", "dtype": "auto"} | decoding.model_dump(exclude_defaults=True)),
    )  # fmt: skip


def _stored(folder: Path, part: str, file: Path) -> Path:
    """Where the project has a data file. One that is in its `data` folder already stays there."""
    if file.resolve().is_relative_to(folder.resolve() / "data"):
        return file.resolve().relative_to(folder.resolve())
    return Path("data", f"{part}{file.suffix.lower()}")


def _refuse_occupied(folder: Path, copies: Iterable[Path], grader: Path | None) -> None:
    """A folder may hold data files, the grader and hidden files, as long as the project replaces none of them."""
    ours = ["ctrlcot", "artifacts", "metrics", ".git", ".venv", *(Path(name).parts[0] for name in pipeline_files())]
    others = (file for file in files_under(folder) if file.suffix.lower() not in SUFFIXES)
    others = (file for file in others if not grader or file.resolve() != grader.resolve())
    taken = (folder / name for name in [*map(Path, ours), *copies] if os.path.lexists(folder / name))
    if found := next(chain(taken, others), None):
        raise UserError(
            f"{folder} is not empty, as it holds {found.name}; give a new folder, or one with only your data"
        )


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


def init_project(
    folder: Path, model: str | None, train: str | None, test: str | None, columns: Mapping[str, list[str]],
    cap: int | None = None, task: Mapping[str, Any] = {}, decoding: Mapping[str, Any] = {}, grader: Path | None = None,
) -> None:  # fmt: skip
    if test and not train:
        raise UserError("--test needs --train")
    if not shutil.which("git"):
        raise UserError("git is not installed, and a project needs it")
    sources = {part: _source(given, part, columns) for part, given in (("train", train), ("test", test)) if given}
    files = {part: Path(source.file) for part, source in sources.items() if source.file}
    stored = {part: _stored(folder, part, file) for part, file in files.items()}
    copies = {stored[part]: file for part, file in files.items() if (folder / stored[part]).resolve() != file.resolve()}
    _refuse_occupied(folder, copies, grader)
    task, chosen = (
        dict(task) | ({"grader": _GRADER} if grader else {}),
        validated(Decoding, dict(decoding), "the options"),
    )
    if grader:
        load_grader(grader)
    backbone = Model(model or DEFAULT_MODEL)
    Chat(backbone, validated(Task, task, "the options")).prompt_ids(Prompt("Has it a chat template?"))
    experiment = _experiment(backbone, sources or {"train": DataSource(synthetic=120)}, stored, cap, task, chosen)
    folder.mkdir(parents=True, exist_ok=True)
    # The folder itself is never replaced, since the user's shell may be in it.
    with TemporaryDirectory(prefix=".init-", dir=folder) as scratch:
        draft = Path(scratch)
        copy_pipeline(draft)
        if grader:
            copy(grader, draft / GRADERS / f"{_GRADER}.py")
        with (draft / EXPERIMENTS).open("a", encoding="utf-8") as file:
            file.write(f"\n{experiment}\n")
        mine = read_yaml(draft / EXPERIMENTS)["experiments"]["mine"]
        write_params(mine, {}, digest(mine), draft / PARAMS)
        make_folders(draft)
        (draft / "README.md").write_text("A ctrlcot project. Run `make table1`, or `make help`.\n", encoding="utf-8")
        # The project runs in the environment that made it. A clone elsewhere installs from the lock.
        (draft / ".venv").symlink_to(sys.prefix)
        subprocess.run(["git", "init", "-q", draft], check=True)
        for name, original in copies.items():
            copy(original, folder / name)
            say(f"The project reads its own copy of {original}, which is {name}")
        for entry in list(draft.iterdir()):
            entry.rename(folder / entry.name)
    list_unbuilt(folder)
    enter = "" if folder.samefile(".") else f"cd {folder} && "
    say(f"Wrote a project in {folder.resolve()}. Its run is named `mine`. Next: {enter}make table1")
