"""A stage's view of the project. It notes all that is read, and publishes only if none of it changed."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from importlib.metadata import distributions
from pathlib import Path
from time import monotonic
from typing import Any, cast

from pydantic_core import to_jsonable_python

from ctrlcot.config import Experiment, Lpd, Run, load_params, read_yaml
from ctrlcot.console import NoSamples, UserError, say
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.model.pinning import digest_graders, read_chat, read_model
from ctrlcot.store import records
from ctrlcot.store.cache import ABOUT, Cache, cache_root
from ctrlcot.store.digest import digest_files
from ctrlcot.store.files import atomic, copy, files_under, read_json, write_json, write_text
from ctrlcot.store.project import ARTIFACTS, LPD, MANIFEST, MANIFEST_FORMAT, STOPPED, made, make_folders
from ctrlcot.store.records import Trace
from ctrlcot.task import Problem
from stages.harness.devices import DeviceNeeded, relaunched

_LIBRARIES = ["torch", "transformers", "trl", "peft", "vllm", "llmlingua", "math-verify", "sympy", "datasets"]


class _Noted:
    """A section of the params that notes which of its keys are read. `changes` stand in for some of them."""

    def __init__(self, section: Any, path: str, note: Callable[[str], None], changes: Mapping[str, Any]) -> None:
        self._section, self._path, self._note = section, path, note
        vars(self).update(changes)

    def __getattr__(self, key: str) -> Any:
        value = getattr(self._section, key)
        self._note(f"{self._path}.{key}")
        return value


def _lookup(at: Any, path: str) -> Any:
    for key in path.split("."):
        at = at.get(key) if isinstance(at, dict) else getattr(at, key, None)
    return at


def _stamp(path: Path) -> list[list[Any]]:
    return [[file.as_posix(), file.stat().st_size, file.stat().st_mtime_ns] for file in files_under(path)]


class Stage:
    def __init__(self, name: str, key: str, each: str = "") -> None:
        self._started = monotonic()
        sources = [file for folder in ("ctrlcot", "stages", "methods") for file in Path(folder).rglob("*.py")]
        self._code = {file.as_posix(): digest_files(file) for file in sources}
        self._params = load_params()
        self._group = os.environ.get("DVC_STAGE", "").rpartition(":")[2].partition("@")[0]
        entry = read_yaml(Path("dvc.yaml"))["stages"].get(self._group, {})
        self._declared = entry.get("do", entry)
        self.name, self.key, self.each = name, key, each
        self.resources = self._params.resources
        self.cache = Cache(cache_root(), hardware.describe(), ARTIFACTS, self.before_computing)
        self.about: dict[str, Any] = {}  # what the stage adds to its manifest
        self.gives: list[str] = []  # the files that later stages depend on
        self.params_read: set[str] = set()
        self.files_read: dict[str, list[list[Any]]] = {}
        self.modules_read: set[str] = set()
        self._exports: list[Path] = []
        self._on_device: object = None
        # Outside the folders that other stages depend on, so that a killed stage leaves nothing there.
        self.out = ARTIFACTS / ".partial" / f"{name}@{key}@{each}"

    def varied(self, **changes: Any) -> Run:
        """This run's params, with some changed. For the pruner's stages, those that `lpd` has in common with a run."""
        path = "experiment.lpd" if self.key == LPD else f"experiment.runs.{self.key}"
        section = self._params.experiment.lpd if self.key == LPD else self._params.experiment.run(self.key)
        return cast(Run, _Noted(section, path, self._note, changes))

    @property
    def params(self) -> Run:
        return self.varied()

    @property
    def lpd(self) -> Lpd:
        return cast(Lpd, _Noted(self._params.experiment.lpd, "experiment.lpd", self._note, {}))

    @property
    def experiment(self) -> Experiment:
        return cast(Experiment, _Noted(self._params.experiment, "experiment", self._note, {}))

    def _note(self, key: str) -> None:
        self._require_declared("params", key)
        self.params_read.add(key)

    def _require_declared(self, kind: str, name: str) -> None:
        """DVC would not rerun the stage when something changes that it does not know the stage to read."""
        patterns = [re.sub(r"\$\{.*?\}", "*", str(listed)) for listed in self._declared.get(kind, [])]
        if self._declared and not any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}[./]*") for p in patterns):
            raise UserError(f"`{self._group}` reads {name}; add that to the stage's `{kind}` in dvc.yaml")

    def watch(self, path: Path) -> Path:
        self.files_read.setdefault(path.as_posix(), _stamp(path))
        return path

    def input(self, stage: str, name: str, key: str | None = None) -> Path:
        """Another stage's output. If that stage had no samples, neither has this one."""
        path = ARTIFACTS / stage / (key or self.key) / name
        self._require_declared("deps", path.as_posix())
        return made(self.watch(path))

    def problems(self, part: str) -> list[Problem]:
        return records.load(self.input("data", f"{part}.jsonl"), Problem)

    def traces(self, stage: str, name: str = "traces.jsonl", key: str | None = None) -> list[Trace]:
        return records.load(self.input(stage, name, key), Trace)

    def model(self, stage: str = "backbone", key: str | None = None) -> Model:
        """The model that an earlier stage pinned."""
        model = read_model(self.input(stage, "model.json", key))
        self.about.setdefault("models", {})[model.name] = model.revision
        return model

    def chat(self) -> Chat:
        """The backbone at its task."""
        self.model()
        file = self.input("backbone", "model.json")
        if (pinned := read_json(file).get("graders")) and pinned != digest_graders():
            raise UserError("graders/ has changed since this run began; run `dvc repro`")
        return read_chat(file)

    def save(self, name: str, rows: list[Any]) -> None:
        records.save(self.out / name, rows, type(rows[0]) if rows else Trace)

    def save_rows(self, methods: Mapping[str, Callable[[], list[Trace]]], missing: Mapping[str, str] = {}) -> None:
        """Save each method's test outputs or, if a filter left it no samples, the reason why it has none."""
        traces: list[Trace] = []
        reasons = dict(missing)
        for name, answer in methods.items():
            try:
                traces += answer()
            except NoSamples as reason:
                say(f"{name} has no row. {reason}")
                reasons[name] = str(reason)
        self.save("traces.jsonl", traces)
        write_json(self.out / "missing.json", reasons)

    def export(self, path: Path) -> Path:
        """Where to write a file or folder that is to be published at `path` as well."""
        self._exports.append(path)
        return self.out / path.name

    def before_computing(self, user: object) -> None:
        """A stage asks for its device only when the cache fails it, and has one model on it at a time."""
        if (self.resources.launcher or hardware.gpus()) and not relaunched():
            raise DeviceNeeded
        if self._on_device not in (None, user):
            getattr(self._on_device, "release", lambda: None)()
            self._on_device = None
            hardware.free_unused()
        self._on_device = user

    def confirm_unchanged(self) -> None:
        """DVC hashes a stage's inputs after it ends, and would record an old result under new inputs."""
        loaded = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
        root = Path.cwd()
        self.modules_read |= {path for path in self._code if str(root / path) in loaded}
        now = load_params()
        changed = [
            *(key for key in self.params_read if _lookup(now, key) != _lookup(self._params, key)),
            *(path for path, stamp in self.files_read.items() if _stamp(Path(path)) != stamp),
            *(path for path in self.modules_read if digest_files(Path(path)) != self._code[path]),
        ]
        if changed:
            raise UserError(f"{min(changed)} changed while `{self.name}` ran, so nothing was published; run it again")

    def publish(self, work: Callable[["Stage"], None]) -> None:
        make_folders()
        target = ARTIFACTS / self.name / self.key / self.each
        with atomic(target, scratch=self.out):
            self.out.mkdir()
            try:
                work(self)
            except NoSamples as reason:
                if not self.gives:
                    raise
                say(f"Nothing to go on with. {reason}")
                for name in [STOPPED, *self.gives]:
                    write_text(self.out / name, str(reason))
            self.cache.keep(self.out)
            self.confirm_unchanged()
            write_json(self.out / MANIFEST, self._manifest())
        for path in self._exports:
            copy(target / path.name, path, scratch=self.out)
        self.cache.mark_published(ARTIFACTS)

    def _manifest(self) -> dict[str, Any]:
        values = {key: _lookup(self._params, key) for key in sorted(self.params_read)}
        return {
            "format": MANIFEST_FORMAT,
            "stage": f"{self.name} {self.each}".strip(),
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
