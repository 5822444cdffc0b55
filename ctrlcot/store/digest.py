"""Content hashes of values, files and code."""

import ast
import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ctrlcot.store.files import files_under

PACKAGE = Path(__file__).parent.parent
# The modules that run a backbone, in generation and in training.
NETWORK_CODE = [f"model/{name}.py" for name in ("network", "attention", "tree", "linear", "fused")]


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def digest_files(path: Path) -> str:
    """The hash of a file, or of a folder's files and their names, wherever it lies."""
    hashes = {}
    for file in files_under(path):
        with file.open("rb") as content:
            hashes[file.relative_to(path).as_posix()] = hashlib.file_digest(content, "sha256").hexdigest()
    return digest(hashes)


def digest_source(source: str) -> str:
    """The hash of what Python source does: comments, docstrings and layout do not count."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return digest(ast.unparse(tree))


@cache
def digest_module(name: str) -> str:
    """Read once: after an edit, this process still runs the code that it imported."""
    return digest_source((PACKAGE / name).read_text(encoding="utf-8"))


def computed_by(modules: list[str], libraries: list[str]) -> dict[str, str]:
    """The part of a cache key that names the code: our modules by content, libraries by version."""
    return {name: digest_module(name) for name in modules} | {name: version(name) for name in libraries}


def draw(seed: int, *keys: Any) -> float:
    """A uniform number in [0, 1) fixed by its arguments, so that other items do not shift it."""
    return int(digest(seed, *keys)[:13], 16) / 16**13
