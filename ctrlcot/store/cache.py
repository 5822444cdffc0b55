"""The side cache: costly work, kept by content, so that a rerun or a crash does not pay for it twice.

An entry is a folder named by the hash of everything that shapes its results. It uses no locks and no database, so
several hosts can share it over NFS. Each stage's output holds a copy of what the stage used, which DVC pushes and
pulls, and from which an entry is filled again on another machine.
"""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctrlcot.store.digest import digest
from ctrlcot.store.files import copy, write_json, write_text

FORMAT = 1
ABOUT = "about.json"
PUBLISHED = "published"
KEPT = "kept"


def cache_root() -> Path:
    """DVC runs a queued experiment in a temporary folder, and names the project itself in DVC_ROOT."""
    return Path(os.environ.get("DVC_ROOT", ""), os.environ.get("CTRLCOT_CACHE_DIR", ".cache/ctrlcot"))


@dataclass
class Journal:
    """Results by key, in append-only files: one file for each writer, one line for each result."""

    folder: Path
    asked: set[str] = field(default_factory=set)

    def lines(self, keys: set[str]) -> Iterator[str]:
        for segment in sorted(self.folder.glob("*.rows")):
            with segment.open(encoding="latin-1") as lines:
                # A crash or a full disk can leave a last line without its end.
                yield from (line for line in lines if line.partition("\t")[0] in keys and line.endswith("\n"))

    def read(self, keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
        self.asked |= (wanted := set(keys))
        return ((key, json.loads(value)) for line in self.lines(wanted) for key, value in [line.split("\t")])

    def record(self, results: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        """Pass results through, each one handed to the operating system first."""
        segment = self.folder / f"{uuid.uuid4().hex}.rows"
        for key, value in results:
            with segment.open("a", encoding="ascii") as file:
                file.write(f"{key}\t{json.dumps(value, separators=(',', ':'))}\n")
            yield key, value


@dataclass
class Cache:
    root: Path
    hardware: str = ""
    outputs: Path | None = None  # the folder of the stages' outputs
    # Called with whatever is about to load a model, as the cache lacks a result. A stage takes its GPU only then.
    before_computing: Callable[[object], None] = lambda _: None
    used: dict[Path, Journal | None] = field(default_factory=dict)

    def entry(self, kind: str, identity: dict[str, Any]) -> Path:
        """The folder for results of this identity."""
        folder = self.root / f"v{FORMAT}" / kind / digest(identity)
        if folder not in self.used:
            self.used[folder] = None
            self._restore(folder)
            if not (folder / ABOUT).exists():
                write_json(folder / ABOUT, {"identity": identity, "hardware": self.hardware})
        # Until a stage publishes, the entry holds unfinished work, which `ctrlcot cache` spares.
        (folder / PUBLISHED).unlink(missing_ok=True)
        return folder

    def journal(self, kind: str, identity: dict[str, Any]) -> Journal:
        folder = self.entry(kind, identity)
        journal = self.used[folder] = self.used[folder] or Journal(folder)
        return journal

    def keep(self, output: Path) -> None:
        """Copy what was used into a stage's output. Of a journal, that is only the rows that were asked for."""
        for folder, journal in self.used.items():
            kept = output / KEPT / folder.relative_to(self.root)
            for part in [folder / ABOUT] if journal else _parts(folder):
                copy(part, kept / part.name)
            if journal:
                rows = "".join(sorted(set(journal.lines(journal.asked))))
                write_text(file := kept / f"{digest(rows)}.rows", rows)
                (folder / file.name).touch()  # The entry has these rows, so they must not be copied back.

    def mark_published(self, where: Path) -> None:
        """Note which project's results the entries went into, as several projects may share a cache."""
        for folder in self.used:
            write_text(folder / PUBLISHED, str(where.resolve()))

    def rescue(self, kind: str, output: Path) -> None:
        """Take in the entries of this kind that a stage's output holds, before that output is replaced."""
        for kept in output.glob(f"{KEPT}/v{FORMAT}/{kind}/*"):
            self._restore(self.root / kept.relative_to(output / KEPT))

    def _restore(self, folder: Path) -> None:
        # A stage that runs beside this one may be replacing its output. What that held is in this cache already.
        with suppress(FileNotFoundError, shutil.Error):
            for depth in ("*/*", "*/*/*"):
                for kept in (
                    self.outputs.glob(f"{depth}/{KEPT}/{folder.relative_to(self.root)}") if self.outputs else ()
                ):
                    for part in _parts(kept):
                        if not (folder / part.name).exists():
                            copy(part, folder / part.name)


def _parts(entry: Path) -> list[Path]:
    """Folders come last, since a model's folder is the sign that an entry is whole."""
    return sorted((part for part in entry.glob("[!.]*") if part.name != PUBLISHED), key=Path.is_dir)


def remembered(
    journal: Journal | None,
    items: list[Any],
    compute: Callable[[list[Any]], Iterable[tuple[int, Any]]],
    failed: Callable[[Any], bool] = lambda _: False,
) -> list[Any]:
    """A result for each item. `compute` sees only new items, and yields (index, result) in any order.

    A result that `failed` is given once, and is computed again the next time.
    """
    keys = [digest(item) for item in items]
    known = {key: value for key, value in journal.read(keys) if not failed(value)} if journal else {}
    missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
    if missing:
        order = list(missing)
        results = ((order[index], value) for index, value in compute(list(missing.values())))
        known.update(journal.record(results) if journal else results)
    return [known[key] for key in keys]
