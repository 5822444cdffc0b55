"""git switches params.yaml and dvc.lock, and leaves the trained models where they are."""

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
