"""git switches params.yaml and dvc.lock, and leaves the trained models where they are."""

import shutil

import pytest

from ctrlcot.commands.export import export_run
from ctrlcot.console import UserError


def exported(project, name, **options):
    export_run("mine", project / name, "bfr", False, **options)
    return (project / name / "adapter_model.safetensors").read_bytes()


def test_another_branchs_adapter_is_not_exported(finished, monkeypatch, tmp_path):
    monkeypatch.chdir(finished.root)
    first = exported(finished, tmp_path / "first")
    finished.run("git", "checkout", "-qb", "other")
    lora = finished / "ctrlcot/training/lora.py"
    lora.write_text(lora.read_text().replace("lora_alpha=job.recipe.alpha", "lora_alpha=4"))
    finished.run("dvc", "repro", "--single-item", "train_bfr@mine")
    finished.commit()
    other = exported(finished, tmp_path / "other")
    finished.run("git", "checkout", "-q", "-")
    with pytest.raises(UserError, match=r"not the one in dvc\.lock.*`dvc checkout`"):
        exported(finished, tmp_path / "stale")
    assert exported(finished, tmp_path / "asked", as_trained=True) == other != first
    finished.run("dvc", "checkout", "--force", "train_bfr@mine")
    assert exported(finished, tmp_path / "again") == first


def test_only_a_change_that_shapes_the_adapter_stops_its_export(finished, monkeypatch, tmp_path):
    monkeypatch.chdir(finished.root)
    finished.edit("experiment.runs.mine", budgets={"High": 9}, tokenskip_ratios=[1.0])
    assert exported(finished, tmp_path / "unaffected")
    finished.edit("experiment.runs.mine", ratios=[0.6, 1.0])
    with pytest.raises(UserError, match=r"^experiment\.runs\.mine\.ratios has changed"):
        exported(finished, tmp_path / "stale")
    finished.run("git", "checkout", "params.yaml")
    finished.append("data/train.csv", "What is 3 + 4?,7,,\n")
    with pytest.raises(UserError, match=r"^data/train\.csv has changed"):
        exported(finished, tmp_path / "stale")


def test_an_export_takes_nothing_from_the_runs_older_reasoners(finished, taught, monkeypatch, tmp_path):
    monkeypatch.chdir(finished.root)
    model = shutil.copytree(taught, tmp_path / "model")
    (weights := model / "model.safetensors").write_bytes(weights.read_bytes()[:-4] + bytes(4))
    finished.edit("experiment.runs.mine.backbone", model=str(model), watch=str(model))
    finished.edit("experiment.runs.mine.decoding", temperature=0.1, seed=3)
    finished.edit("experiment.runs.mine", cap=63)
    finished.make("train_plus")
    export_run("mine", tmp_path / "out", "plus", False)
    note = finished.json(tmp_path / "out/ctrlcot.json")
    assert (note["model"], note["cap"], note["sampling"]) == (str(model), 63, {"temperature": 0.1, "seed": 3})
    with pytest.raises(UserError, match="trained on another backbone"):
        exported(finished, tmp_path / "stale", as_trained=True)
