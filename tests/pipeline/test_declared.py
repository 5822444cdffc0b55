"""Each stage reads only the params, files and modules that dvc.yaml declares for it."""

from pathlib import Path

import pytest
from dvc.repo import Repo

from tests.conftest import read_jsonl

pytestmark = pytest.mark.xdist_group("everything")


def undeclared(project, only=None):
    """What stages read beyond what they declare, by Python's audit hook and by their own manifests."""
    opened = {}
    for process in read_jsonl(project / ".cache/audit.jsonl"):
        command = process["command"]
        key = command[1] if command[1:] and not command[1].startswith("-") else "all"
        opened.setdefault(f"artifacts/{command[0]}/{key}", set()).update(process["files"])
    found = {}
    with Repo(str(project.root), config={"core": {"site_cache_dir": str(project / ".cache/dvc")}}) as repo:
        for stage in (stage for stage in repo.index.stages if only in (None, stage.name)):
            (out,) = (out.def_path for out in stage.outs if out.def_path.startswith("artifacts/"))
            manifest = project.json(f"{out}/manifest.json")
            paths = [Path(dep.fs_path) for dep in stage.deps if not hasattr(dep, "params")]
            # Its own output, the side cache, which is keyed by content, and the packages of the lock.
            paths += [project / free for free in (out, "artifacts/.partial", ".cache", ".venv")]
            paths += [Path(own.fs_path) for own in stage.outs]
            keys = [Path(*key.split(".")) for dep in stage.deps for key in getattr(dep, "params", [])]
            files = {file for file in opened[out] | set(manifest["files"]) if "__pycache__" not in file}
            extra = {file for file in files if not any((project / file).is_relative_to(path) for path in paths)}
            extra |= {key for key in manifest["params"] if not any(map(Path(*key.split(".")).is_relative_to, keys))}
            # A package's __init__.py holds only a docstring, which the test below makes sure of.
            found[stage.name] = {name for name in extra if not name.endswith("/__init__.py")}
    return found


def test_no_stage_reads_anything_undeclared(everything):
    found = undeclared(everything)
    assert len(found) > 40
    assert {name: extra for name, extra in found.items() if extra} == {}
    for package in [*everything.root.glob("ctrlcot/*/__init__.py"), everything / "stages/__init__.py"]:
        assert package.read_text().count("\n") == 1 and package.read_text().startswith('"""')


def test_planted_omissions_are_caught(finished):
    planted = """

import ctrlcot.report.stats
from ctrlcot.core.config import load_params
honest = run

def run(stage):
    honest(stage), stage.params.hra_cap, stage.problems("test"), open("README.md").read(), load_params()
"""
    finished.append("stages/pool.py", planted)
    finished.repro("pool@mine")
    assert undeclared(finished, "pool@mine")["pool@mine"] == {
        "experiment.runs.mine.hra_cap", "artifacts/data/mine/test.jsonl", "README.md", "params.yaml",
        "ctrlcot/report/stats.py",
    }  # fmt: skip


def test_nothing_reaches_the_network_or_is_pickled(everything):
    addresses = {address for row in read_jsonl(everything / ".cache/audit.jsonl") for address in row["addresses"]}
    assert addresses <= {"::1", "127.0.0.1"}
    stored = {file.suffix for name in ("artifacts", ".cache/ctrlcot") for file in (everything / name).rglob("*")}
    assert ".safetensors" in stored and not stored & {".bin", ".pt", ".pth", ".pkl"}
    assert everything.run("dvc", "config", "core.analytics").strip() == "false"
