import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.conftest import ROOT


def test_a_wheel_carries_the_repositorys_own_pipeline_into_a_new_project(tmp_path, taught):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    (tmp_path / "site/ctrlcot/from_the_wheel.txt").touch()
    command = [sys.executable, "-m", "ctrlcot", "init", "new", "--model", taught]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    project = tmp_path / "new"
    assert (project / "ctrlcot/from_the_wheel.txt").exists() and not (project / "ctrlcot/template").exists()
    for name in (
        "dvc.yaml",
        "Makefile",
        "stages/paper.py",
        "methods/__init__.py",
        "ctrlcot/report/page.html",
        ".dvc/config",
    ):
        assert (project / name).read_bytes() == (ROOT / name).read_bytes()
    subprocess.run(["stages/harness/run", "inputs:data", "mine"], cwd=project, check=True)
    assert (project / "artifacts/data/mine/test.jsonl").exists()


def test_imports_point_down_the_layers():
    layers = "__main__ commands __init__ api report methods pruning training engines data grading"
    layers += " model store config task console"
    rank = {name: number for number, name in enumerate(layers.split())}
    command = [sys.executable, "-m", "ruff", "analyze", "graph", "--quiet", "ctrlcot", "stages"]
    graph = json.loads(subprocess.check_output(command, cwd=ROOT))
    edges = [
        (Path(file), Path(other)) for file, others in graph.items() for other in others if file.startswith("ctrlcot/")
    ]

    def place(file):
        return rank[Path(file.parts[1]).stem] if file.parts[0] == "ctrlcot" else -1

    assert len(edges) > 300
    assert [edge for edge in edges if place(edge[0]) > place(edge[1])] == []


def test_the_dockerfile_passes_hadolint():
    result = subprocess.run([Path(sys.executable).with_name("hadolint"), ROOT / "Dockerfile"], capture_output=True)
    assert result.returncode == 0, result.stdout


def test_the_papers_lock_holds_the_images_pytorch_and_no_address():
    locks = {file.stem: file.read_text() for file in ROOT.glob("requirements/*.lock")}
    in_image = re.search(r"FROM pytorch/pytorch:([\d.]+)-cuda12\.4", (ROOT / "Dockerfile").read_text())[1]
    assert [name for name, lock in locks.items() if f"\ntorch=={in_image}\n" in lock] == ["paper"]
    assert len(locks) == 3 and not any("://" in lock for lock in locks.values())


def test_telemetry_and_kernels_from_the_hub_are_off_before_any_library_loads():
    script = """if True:
        import os, ctrlcot, huggingface_hub.constants as hub
        print(hub.HF_HUB_DISABLE_TELEMETRY, os.environ["VLLM_NO_USAGE_STATS"], os.environ["USE_HUB_KERNELS"])
    """
    clean = {"PATH": os.environ["PATH"]}
    assert subprocess.check_output([sys.executable, "-c", script], env=clean, text=True) == "True 1 NO\n"
