"""What happens around a stage: changed inputs, a full disk, GPUs and the launcher."""

import json
import os
import re

import pytest
from filelock import FileLock


def stage_with(project, body):
    (project / "stages/trial.py").write_text(
        f"import os, time\nfrom pathlib import Path\n\ndef run(stage):\n    {body}\n"
    )


def executable(project, name, script):
    file = project / f".cache/bin/{name}"
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    project.environment["PATH"] = f"{file.parent}{os.pathsep}{project.environment['PATH']}"


def give_gpus(project, count, mib):
    rows = "\n".join(f"{index}, GPU-{index}abc, Test GPU, {mib}, 8.9, 580.1" for index in range(count))
    executable(project, "nvidia-smi", f"echo '{rows}'")
    del project.cold().environment["CUDA_VISIBLE_DEVICES"]


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        ("os.system('sed -i s/hra_cap:.64/hra_cap:\\\\ 65/ params.yaml')", "experiment.runs.mine.hra_cap"),
        ("Path('data/train.csv').write_text('other')", "data/train.csv"),
        ("Path('ctrlcot/task.py').write_text('X = 1')", "ctrlcot/task.py"),
        ("Path('ctrlcot/report/stats.py').write_text('X = 1')", None),
    ],
)  # fmt: skip
def test_a_stage_whose_inputs_changed_while_it_ran_publishes_nothing(new, edit, changed):
    stage_with(new, f"import ctrlcot.task; stage.params.hra_cap; stage.watch(Path('data/train.csv')); {edit}")
    output = new.run("stages/harness/run", "trial", "mine", fails=bool(changed))
    assert (new / "artifacts/trial/mine").exists() == (not changed)
    assert not changed or output.startswith(f"Error: {changed} changed while `trial` ran")


def test_a_full_disk_gives_one_line_and_leaves_no_half_output(new):
    stage_with(new, "(stage.out / 'half').write_text('x'); Path('/dev/full').write_text('x')")
    assert new.run("stages/harness/run", "trial", "mine", fails=True).startswith("Error: the disk is full")
    assert not [file for file in (new / "artifacts").rglob("[!.]*") if file.is_file()]


def test_stages_side_by_side_get_a_gpu_each_and_wait_when_there_is_none(new):
    give_gpus(new, 2, 24564)
    stage_with(new, "a = time.time(); time.sleep(2); print([os.environ['CUDA_VISIBLE_DEVICES'], a, time.time()])")
    running = [new.start("stages/harness/run", "trial", key, "--gpu") for key in "abc"]
    held = sorted(json.loads(process.communicate()[0].replace("'", '"')) for process in running)
    assert {gpu for gpu, _, _ in held} == {"0", "1"}
    assert all(a[0] != b[0] or a[2] <= b[1] for a, b in zip(held, held[1:], strict=False))  # noqa: RUF007
    new.edit("resources", gpus_per_stage=3)
    assert "but 2 GPUs are visible" in new.run("stages/harness/run", "trial", "a", "--gpu", fails=True)


def test_a_stage_whose_work_is_cached_waits_for_no_gpu(finished):
    give_gpus(finished, 1, 24564)
    stage_with(
        finished, "stage.each and stage.before_computing(None); print('held', 'CUDA_VISIBLE_DEVICES' in os.environ)"
    )
    with FileLock(finished / ".cache/ctrlcot/locks/GPU-0abc"):
        waiting = finished.start("stages/harness/run", "trial", "mine", "needy")
        assert finished.run("stages/harness/run", "trial", "mine") == "held False\n"
        finished.run("stages/harness/run", "rows:answer", "mine", "truncation")
        assert waiting.poll() is None
    assert waiting.communicate()[0] == "held True\n"


def test_a_backbone_too_large_for_the_card_is_refused_before_it_loads(new):
    give_gpus(new, 1, 0)
    output = new.run("make", "table1", fails=True)
    assert "and the GPU has 0 GB; use a smaller backbone" in output
    assert "Traceback" not in output and not (new / "artifacts/teacher_traces").exists()


def test_a_launcher_gets_only_the_stages_that_compute_and_stays_out_of_the_lock(finished):
    executable(finished.cold(), "srun", 'echo "$@" >> .cache/launched; shift; exec "$@"')
    finished.edit("resources", launcher="srun --gres=gpu:1")
    finished.edit("experiment.runs.mine", strengths=["High", "Mid", "Low"])
    output = finished.run("dvc", "repro", "--single-item", "answer@mine-lc-prompt", "answer@mine-truncation")
    assert output.count("\n== answer@") == 2 and "leaked" not in output
    (launched,) = (finished / ".cache/launched").read_text().splitlines()
    assert re.fullmatch("--gres=gpu:1 env .* stages/harness/run rows:answer mine lc-prompt", launched)
    assert "srun" not in (finished / "dvc.lock").read_text()


def test_a_launcher_that_starts_several_copies_or_gives_too_few_gpus_is_refused(new):
    stage_with(new.cold(), "pass")
    new.edit("resources", launcher="env SLURM_STEP_NUM_TASKS=2")
    output = new.run("stages/harness/run", "trial", "mine", "--gpu", fails=True)
    assert output == "Error: the launcher started 2 copies of the stage; add --ntasks=1 to resources.launcher\n"
    give_gpus(new, 2, 24564)
    new.edit("resources", launcher="env SLURM_STEP_NUM_TASKS=1 CUDA_VISIBLE_DEVICES=1", gpus_per_stage=2)
    assert "or ask for more in resources.launcher" in new.run(
        "stages/harness/run", "trial", "mine", "--gpu", fails=True
    )
    assert not (new / "artifacts/trial/mine").exists()


def test_a_broken_driver_stops_the_run_unless_the_cpu_is_chosen(new):
    executable(new.cold(), "nvidia-smi", "echo 'Failed to initialize NVML'; exit 18")
    new.run("stages/harness/run", "inputs:backbone", "mine")
    del new.environment["CUDA_VISIBLE_DEVICES"]
    output = new.run("stages/harness/run", "inputs:backbone", "mine", fails=True)
    assert output.startswith("Error: nvidia-smi failed (Failed to initialize NVML)")
