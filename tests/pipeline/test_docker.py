"""What `make docker-table1` gives the container, with a stand-in for Docker."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.pipeline.test_harness import executable

IMAGE = Path(__file__).with_name("image")


def with_docker(project):
    """A host that has Docker and no environment of ours."""
    (project / ".venv").unlink()
    project.environment |= {
        "PATH": f"{IMAGE}{os.pathsep}{project.environment['PATH']}",
        "DOCKER_CALLS": str(project.root.parent / "calls.jsonl"),
        "HF_HOME": str(project.root.parent / "hub"),
    }
    return project


def container(project, *arguments):
    project.run("make", "docker-table1", *arguments)
    return json.loads(Path(project.environment["DOCKER_CALLS"]).read_text().splitlines()[-1])


def access(call, path):
    """How the container sees a path of the host."""
    modes = {Path(mount["target"]): "read" if "readonly" in mount else "write" for mount in call["mount"]}
    assert all(mount["source"] == mount["target"] for mount in call["mount"])
    return next((modes[place] for place in (path, *path.parents) if place in modes), None)


def test_what_lies_outside_the_project_is_mounted_and_keys_stay_off_the_command_line(new, tmp_path, taught):
    far = tmp_path / 'far, "away": $HOME'
    for name in ("mirror", "scratch", "pruner", "private"):
        (far / name).mkdir(parents=True)
    shutil.move(new / "data/train.csv", far / "train.csv")
    (far / "weights").touch()
    (far / "pruner/model.safetensors").symlink_to("../weights")
    shutil.rmtree(new / "artifacts")
    (new / "artifacts").symlink_to(far / "scratch")
    (new / "pruner").symlink_to(far / "pruner")
    new.edit("experiment.lpd", pruner={"model": "pruner", "watch": "pruner"})
    new.edit("experiment.lpd", teacher={"model": "m", "base_url": "http://localhost:1/v1", "key_variable": "OUR_KEY"})
    for owner in ("lpd", "runs.mine"):
        file = f"../{far.name}/train.csv"
        new.edit(f"experiment.{owner}.dataset", train={"file": file}, watch=file, other_tests={})
    new.edit("experiment.transfer", each=[])
    new.run("dvc", "cache", "dir", "--local", str(tmp_path / "dvc"))
    keys = {name: f"secret-{name}" for name in ("OUR_KEY", "CTRLCOT_SERVER_KEY", "HF_TOKEN")}
    settings = {"CTRLCOT_DATA_DIR": str(far / "mirror"), "CTRLCOT_CACHE_DIR": str(far / "new"), "HF_HUB_OFFLINE": "1"}
    with_docker(new).environment |= keys | settings | {"OPENAI_API_KEY": "unused", "CTRLCOT_VENV": "the-hosts"}

    call = container(new)
    inputs = [taught, *(far / name for name in ("train.csv", "mirror", "pruner", "weights"))]
    assert {access(call, path) for path in inputs} == {"read"}
    outputs = [new.root, far / "scratch", far / "new", tmp_path / "hub", tmp_path / "dvc"]
    assert {access(call, path) for path in outputs} == {"write"}
    assert access(call, far / "private") is None
    assert (keys | settings).items() <= call["env"].items() and "secret" not in str(call["line"])
    assert not {"OPENAI_API_KEY", "CTRLCOT_VENV"} & set(call["env"])
    assert (call["network"], call["command"]) == ("host", ["make", "JOBS=1", "table1"])


def test_the_experiment_is_selected_before_its_needs_are_read(new, taught):
    call = container(with_docker(new), "-j3", "EXPERIMENT=paper-7b")
    assert new.params()["experiment"]["name"] == "paper-7b" and access(call, taught) is None
    assert (call["network"], call["command"]) == (None, ["make", "JOBS=3", "table1"])
    output = new.run("make", "docker-table1", "EXPERIMENT=$$(oops)", fails=True)
    assert "Error: experiments.yaml has no experiment `$(oops)`" in output


@pytest.mark.parametrize(
    ("chosen", "gpus", "inside"), [(None, "all", None), ("1,3", '"device=1,3"', None), ("", None, "")]
)
def test_the_container_gets_the_gpus_that_were_chosen(new, chosen, gpus, inside):
    executable(with_docker(new), "nvidia-smi", "")
    del new.environment["CUDA_VISIBLE_DEVICES"]
    new.environment |= {} if chosen is None else {"CUDA_VISIBLE_DEVICES": chosen}
    call = container(new)
    assert (call["gpus"], call["env"].get("CUDA_VISIBLE_DEVICES")) == (gpus, inside)
