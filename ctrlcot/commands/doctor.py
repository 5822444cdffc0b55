"""`ctrlcot doctor`: find in minutes what would stop a run after hours."""

import shutil
import tempfile
from pathlib import Path

from safetensors.numpy import load_file

from ctrlcot import task
from ctrlcot.commands import probe
from ctrlcot.commands.preflight import check_project, model_sources
from ctrlcot.config import Resources, Run, load_params
from ctrlcot.console import UserError, say
from ctrlcot.data.splits import load_splits
from ctrlcot.grading.grader import self_check
from ctrlcot.methods.kit.traces import Job
from ctrlcot.model import hardware
from ctrlcot.model.fit import require_backbone_fits, require_pruner_fits
from ctrlcot.model.models import Model
from ctrlcot.store.records import NO_STRENGTH, Example

# Estimates: the pruner with its checkpoint and copies, and a run's adapters and traces with theirs.
_PRUNER_BYTES_PER_WEIGHT = 24
_BYTES_PER_RUN = 2 * hardware.GB


def _try_run(name: str, run: Run, resources: Resources, scratch: Path) -> None:
    chat, splits = probe.backbone_of(run), load_splits(run.dataset)
    problem = max(splits["a"] + splits["b"], key=lambda problem: len(problem.question))
    prompt = task.with_budget(problem.question, run.hra_cap)
    room = min(run.recipe.max_length, chat.context) - len(chat.prompt_ids(prompt)) - 16
    length = max(1, min(room, max(run.hra_cap, run.cap)))
    longest = Example(problem.id, prompt, chat.decode(chat.encode("1 + 1 = 2, so " * length)[:length]))
    trained, _ = probe.isolated(probe.train, run, resources, [longest], scratch)
    weights = load_file(trained.adapter / "adapter_model.safetensors")
    if not any(tensor.any() for key, tensor in weights.items() if "lora_B" in key):
        raise UserError(f"{name}: a training step left the adapter unchanged; this backbone cannot be tuned here")
    say(f"ok  {name}: a training step on the longest sample, {trained.work['training_tokens']:.0f} tokens")

    jobs = [Job(p, NO_STRENGTH, task.plain(p.question), run.cap) for p in (splits["validation"] + splits["a"])[:8]]
    (traces, _), _ = probe.isolated(probe.generate, run, resources, jobs, trained.adapter)
    say(f"ok  {name}: the adapter loads again")
    if not (stopped := sum(trace.stop == "end" for trace in traces)):
        raise UserError(f"{name}: none of {len(jobs)} outputs stopped within {run.cap} tokens; raise cap")
    right = sum(trace.usable for trace in traces)
    say(f"ok  {name}: {stopped} of {len(jobs)} outputs stop by themselves, and {right} are right")


def examine() -> None:
    check_project(call_teacher=True)
    self_check()
    params = load_params()
    experiment = params.experiment
    say(f"ok  params, the teacher and the grader, on {hardware.describe()}")
    dtypes = {run.backbone: run.decoding.dtype for run in experiment.runs.values()}
    for source in model_sources(experiment):
        model = Model(source.model, source.revision)
        if source == experiment.lpd.pruner:
            require_pruner_fits(model, experiment.lpd.schedule.samples_per_step)
        else:
            require_backbone_fits(model, dtypes.get(source, experiment.lpd.decoding.dtype))
        say(f"ok  {model.name} fits, and is in {model.weights}")
    pruner = Model(experiment.lpd.pruner.model, experiment.lpd.pruner.revision)
    needed = pruner.parameters() * _PRUNER_BYTES_PER_WEIGHT + len(experiment.runs) * _BYTES_PER_RUN
    free = shutil.disk_usage(".").free
    disk = f"{free / hardware.GB:.0f} GB of disk are free, and the run needs about {needed / hardware.GB:.0f} GB"
    if free < needed:
        raise UserError(f"{disk}; free some space")
    say(f"ok  {disk}")
    with tempfile.TemporaryDirectory() as scratch:
        for name, run in experiment.runs.items():
            _try_run(name, run, params.resources, Path(scratch))
