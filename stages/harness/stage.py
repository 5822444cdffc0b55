"""A stage's view of the project. It notes all that is read, and publishes only if none of it changed."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path
from time import monotonic
from typing import Any, cast

from pydantic_core import to_jsonable_python

from ctrlcot.core import hardware, records
from ctrlcot.core.cache import ABOUT, Cache, cache_root
from ctrlcot.core.config import Experiment, Lpd, Run, load_params
from ctrlcot.core.digest import digest_files
from ctrlcot.core.errors import UserError
from ctrlcot.core.files import atomic, files_under, read_json, write_json
from ctrlcot.core.models import Model
from ctrlcot.core.project import ARTIFACTS, LPD, MANIFEST, MANIFEST_FORMAT, read_model
from ctrlcot.core.records import Problem, Trace
from stages.harness.variants import Variant, variants

_LIBRARIES = ["torch", "transformers", "trl", "peft", "vllm", "llmlingua", "math-verify", "sympy", "datasets"]


class _Noted:
    """A section of the params that notes which of its keys are read."""

    def __init__(self, section: Any, path: str, notes: set[str], changes: dict[str, Any] | None = None) -> None:
        self._section, self._path, self._notes, self._changes = section, path, notes, changes or {}

    def __getattr__(self, key: str) -> Any:
        if key in self._changes:
            return self._changes[key]
        self._notes.add(f"{self._path}.{key}")
        return getattr(self._section, key)


def _lookup(at: Any, path: str) -> Any:
    for key in path.split("."):
        at = at.get(key) if isinstance(at, dict) else getattr(at, key, None)
    return at


def _stamp(path: Path) -> list[list[Any]]:
    return [[file.as_posix(), file.stat().st_size, file.stat().st_mtime_ns] for file in files_under(path)]


class Stage:
    def __init__(self, name: str, key: str, variant: tuple[str, Path] | None = None) -> None:
        self._started = monotonic()
        sources = [file for folder in ("ctrlcot", "stages") for file in Path(folder).rglob("*.py")]
        self._code = {file.as_posix(): digest_files(file) for file in sources}
        self._params = load_params()
        self.name, self.key = name, key
        self.resources = self._params.resources
        self.cache = Cache(cache_root())
        self.about: dict[str, Any] = {}  # what the stage adds to its manifest
        self.params_read: set[str] = set()
        self.files_read: dict[str, list[list[Any]]] = {}
        self.modules_read: set[str] = set()
        self._exports: list[Path] = []
        self.variant, self._within = Variant([]), None
        if variant:
            group, _, own = variant[0].partition("/")
            self.variant, self._within = variants(group, self._params.experiment.run(key))[own], variant[1]
        self._target = self._within / name if self._within else ARTIFACTS / name / key
        # Outside the folders that other stages depend on, so that a killed stage leaves nothing there.
        self.out = ARTIFACTS / ".partial" / "-".join(self._target.relative_to(ARTIFACTS).parts)

    @property
    def params(self) -> Run:
        """This run's params. For the pruner's stages, the keys that `lpd` has in common with a run."""
        if self.key == LPD:
            return cast(Run, self.lpd)
        run = self._params.experiment.run(self.key)
        return cast(Run, _Noted(run, f"experiment.runs.{self.key}", self.params_read, self.variant.changes))

    @property
    def lpd(self) -> Lpd:
        return cast(Lpd, _Noted(self._params.experiment.lpd, "experiment.lpd", self.params_read))

    @property
    def experiment(self) -> Experiment:
        return cast(Experiment, _Noted(self._params.experiment, "experiment", self.params_read))

    def watch(self, path: Path) -> Path:
        self.files_read.setdefault(path.as_posix(), _stamp(path))
        return path

    def input(self, stage: str, name: str, key: str | None = None) -> Path:
        """Another stage's output. A variant sees those of its own steps, and otherwise its run's."""
        if self._within and stage in self.variant.steps:
            return self._within / stage / name
        path = ARTIFACTS / stage / (key or self.key) / name
        if not path.exists():
            raise UserError(f"{path} is missing; run `dvc repro` to make it")
        return self.watch(path)

    def problems(self, part: str) -> list[Problem]:
        name = self.variant.test if part == "test" else part
        return records.load(self.input("data", f"{name}.jsonl"), Problem)

    def traces(self, stage: str, name: str = "traces.jsonl") -> list[Trace]:
        return records.load(self.input(stage, name), Trace)

    def model(self, stage: str = "backbone", key: str | None = None) -> Model:
        """The model that an earlier stage pinned."""
        model = read_model(self.input(stage, "model.json", key))
        self.about.setdefault("models", {})[model.name] = model.revision
        return model

    def save(self, name: str, rows: list[Any]) -> None:
        records.save(self.out / name, rows, type(rows[0]) if rows else Trace)

    def export(self, path: Path) -> Path:
        """Where to write a file or folder that is to be published at `path` as well."""
        self._exports.append(path)
        return self.out / path.name

    def confirm_unchanged(self) -> None:
        """DVC hashes a stage's inputs after it ends, and would record an old result under new inputs."""
        root = Path.cwd()
        loaded = (
            Path(file)
            for module in list(sys.modules.values())
            if (file := getattr(module, "__dict__", {}).get("__file__"))
        )
        self.modules_read |= {file.relative_to(root).as_posix() for file in loaded if file.is_relative_to(root)} & set(
            self._code
        )
        now = load_params()
        changed = [
            *(key for key in self.params_read if _lookup(now, key) != _lookup(self._params, key)),
            *(path for path, stamp in self.files_read.items() if _stamp(Path(path)) != stamp),
            *(path for path in self.modules_read if digest_files(Path(path)) != self._code[path]),
        ]
        if changed:
            raise UserError(f"{min(changed)} changed while `{self.name}` ran, so nothing was published; run it again")

    @contextmanager
    def publishing(self) -> Iterator[None]:
        with atomic(self._target, scratch=self.out):
            self.out.mkdir()
            yield
            self.confirm_unchanged()
            write_json(self.out / MANIFEST, self._manifest())
        for path in self._exports:
            source = self._target / path.name
            with atomic(path, scratch=self.out) as draft:
                (shutil.copytree if source.is_dir() else shutil.copy)(source, draft)
        self.cache.mark_published(ARTIFACTS)

    def _manifest(self) -> dict[str, Any]:
        values = {key: _lookup(self._params, key) for key in sorted(self.params_read)}
        return {
            "format": MANIFEST_FORMAT,
            "stage": self.name,
            "run": self.key,
            "seconds": round(monotonic() - self._started, 1),
            "hardware": hardware.describe(),
            "packages": {name: found.version for name in _LIBRARIES for found in distributions(name=name)},
            **self.about,
            "cache": {
                entry.relative_to(self.cache.root).as_posix(): read_json(entry / ABOUT) for entry in self.cache.used
            },
            "params": to_jsonable_python(values),
            "files": self.files_read,
            "modules": sorted(self.modules_read),
        }
