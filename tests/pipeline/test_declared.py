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
        opened.setdefault(process["stage"], set()).update(process["files"])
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
            files = {
                file
                for file in opened[stage.name] | set(manifest["files"])
                if not {"__pycache__", "kept"} & set(Path(file).parts)
            }
            extra = {file for file in files if not any((project / file).is_relative_to(path) for path in paths)}
            extra |= {key for key in manifest["params"] if not any(map(Path(*key.split(".")).is_relative_to, keys))}
            # A package's __init__.py holds only a docstring, which the test below makes sure of.
            found[stage.name] = {name for name in extra if not name.endswith("/__init__.py")}
    return found


def test_no_stage_reads_anything_undeclared(everything):
    found = undeclared(everything)
    assert len(found) > 40
    assert {name: extra for name, extra in found.items() if extra} == {}
    for package in [*everything.root.glob("ctrlcot/*/**/__init__.py"), everything / "stages/__init__.py"]:
        assert package.read_text().count("\n") == 1 and package.read_text().startswith('"""')


def test_planted_omissions_are_caught(finished):
    planted = """

def pool(stage):
    import socket, ctrlcot.report.stats
    from ctrlcot.config import load_params
    open("README.md").read(), load_params(), socket.create_server(("127.0.0.2", 0)).close()
"""
    finished.append("stages/paper.py", planted)
    finished.run("dvc", "repro", "--single-item", "pool@mine")
    assert undeclared(finished, "pool@mine")["pool@mine"] == {"README.md", "params.yaml", "ctrlcot/report/stats.py"}
    assert "127.0.0.2" in addresses(finished)


def addresses(project):
    return {address for row in read_jsonl(project / ".cache/audit.jsonl") for address in row["addresses"]}


def test_nothing_reaches_the_network_or_is_pickled(everything):
    audited = {row["stage"] for row in read_jsonl(everything / ".cache/audit.jsonl")}
    assert audited == set(everything.run("dvc", "stage", "list", "--name-only").split())
    assert addresses(everything) <= {"::1", "127.0.0.1"}
    stored = {file.suffix for name in ("artifacts", ".cache/ctrlcot") for file in (everything / name).rglob("*")}
    assert ".safetensors" in stored and not stored & {".bin", ".pt", ".pth", ".pkl"}
    assert everything.run("dvc", "config", "core.analytics").strip() == "false"
