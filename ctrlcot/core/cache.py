"""The side cache: costly work, kept by content, so that a rerun or a crash does not pay for it twice.

DVC deletes a stage's outputs before it reruns the stage, so nothing there can be resumed from. An
entry here is a folder named by the hash of everything that shapes its results. It uses no locks and
no database, so several hosts can share it over NFS.
"""

import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ctrlcot.core import hardware
from ctrlcot.core.digest import digest
from ctrlcot.core.files import write_json, write_text

FORMAT = 1
ABOUT = "about.json"
PUBLISHED = "published"


def cache_root() -> Path:
    return Path(os.environ.get("CTRLCOT_CACHE_DIR", ".cache/ctrlcot"))


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.used: list[Path] = []

    def entry(self, kind: str, identity: dict[str, Any]) -> Path:
        """The folder for results of this identity."""
        folder = self.root / f"v{FORMAT}" / kind / digest(identity)
        if not (folder / ABOUT).exists():
            write_json(folder / ABOUT, {"identity": identity, "hardware": hardware.describe()})
        # Until a stage publishes, the entry holds unfinished work, which `ctrlcot cache` spares.
        (folder / PUBLISHED).unlink(missing_ok=True)
        if folder not in self.used:
            self.used.append(folder)
        return folder

    def mark_published(self, where: Path) -> None:
        """Note which project's results the entries went into, as several projects may share a cache."""
        for folder in self.used:
            write_text(folder / PUBLISHED, str(where.resolve()))


class Journal:
    """Results by key, in append-only files: one file for each writer, one line for each result."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, keys: Iterable[str]) -> Iterator[tuple[str, Any]]:
        wanted = set(keys)
        for segment in sorted(self.folder.glob("*.rows")):
            with segment.open("rb") as lines:
                for line in lines:
                    key, _, value = line.decode("latin-1").partition("\t")
                    # A crash or a full disk can leave a last line without its end.
                    if key in wanted and value.endswith("\n"):
                        yield key, json.loads(value)

    def record(self, results: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        """Pass results through, each one handed to the operating system first."""
        segment = self.folder / f"{uuid.uuid4().hex}.rows"
        for key, value in results:
            with segment.open("a", encoding="ascii") as file:
                file.write(f"{key}\t{json.dumps(value, separators=(',', ':'))}\n")
            yield key, value


def remembered(
    folder: Path | None, items: list[Any], compute: Callable[[list[Any]], Iterable[tuple[int, Any]]]
) -> list[Any]:
    """A result for each item. `compute` sees only new items, and yields (index, result) in any order."""
    keys = [digest(item) for item in items]
    known = dict(Journal(folder).read(keys)) if folder else {}
    missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
    if missing:
        order = list(missing)
        results = ((order[index], value) for index, value in compute(list(missing.values())))
        known.update(Journal(folder).record(results) if folder else results)
    return [known[key] for key in keys]
