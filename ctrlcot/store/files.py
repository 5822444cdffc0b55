"""Writing files so that a reader sees all of one or none of it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def files_under(path: Path) -> list[Path]:
    """The file itself, or a folder's files without the hidden ones, in a fixed order."""
    if not path.is_dir():
        return [path] if path.exists() else []
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(f for f in found if not any(part.startswith(".") for part in f.relative_to(path).parts))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a path at which to build a file or folder, and move it to `target` if all went well."""
    draft = scratch or target.with_name(f".{target.name}.{os.getpid()}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    remove(draft)
    try:
        yield draft
        for file in files_under(draft):
            with file.open("rb") as written:
                os.fsync(written.fileno())
        target.parent.mkdir(parents=True, exist_ok=True)
        if draft.is_dir():
            remove(target)
        draft.replace(target)
    finally:
        remove(draft)


def copy(source: Path, target: Path, scratch: Path | None = None) -> None:
    with atomic(target, scratch) as draft:
        if source.is_dir():
            shutil.copytree(source, draft, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_jsonl(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, default=str) + "\n" for row in rows)
