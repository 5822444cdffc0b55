"""`ctrlcot plan`: what `make table1` would run, and what that would cost on this machine."""

import tempfile
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from ctrlcot import task
from ctrlcot.commands import probe
from ctrlcot.commands.estimates import PLAIN, Measured, Work, methods_work, papers_work
from ctrlcot.commands.graph import would_run
from ctrlcot.config import Experiment, Resources, Run, load_params
from ctrlcot.data.splits import load_splits
from ctrlcot.methods.kit.traces import Job, example
from ctrlcot.methods.paper import hra
from ctrlcot.model import hardware
from ctrlcot.model.fit import memory_needed, pruners_memory
from ctrlcot.model.models import Model
from ctrlcot.pruning.teacher import RULES
from ctrlcot.report.table import Table
from ctrlcot.store.cache import Cache, cache_root, remembered
from ctrlcot.task import TIERS

_TRIAL_PROBLEMS = {"cpu": 16, "cuda": 64}


def _measure(run: Run, resources: Resources) -> dict[str, Any]:
    """A trial on a few of the run's own problems gives its lengths, yields and speeds."""
    splits, chat = load_splits(run.dataset), probe.backbone_of(run)
    sample = splits["b"][: _TRIAL_PROBLEMS[hardware.device()]]
    jobs = [Job(p, PLAIN, task.plain(p.question), run.cap) for p in sample]
    jobs += [Job(p, tier, hra.prompt(chat, p, tier), run.hra_cap) for p in sample for tier in TIERS]
    (traces, busy), whole = probe.isolated(probe.generate, run, resources, jobs)
    # Each problem as it will be in the pool: a long trace, and several short ones.
    examples = [
        example(trace, task.with_budget(trace.question, trace.tokens // part), trace.text[: len(trace.text) // part])
        for trace in traces[:6]
        for part in (1, 2, 3, 4, 5, 6, 7, 8)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        trained, training_whole = probe.isolated(probe.train, run, resources, examples, Path(scratch))
    kinds = {kind: [trace for trace in traces if trace.variant == kind] for kind in (PLAIN, *TIERS)}
    return {
        "sizes": {part: len(problems) for part, problems in splits.items()},
        "prompt": fmean(len(chat.prompt_ids(job.prompt)) for job in jobs[: len(sample)]),
        "lengths": {kind: fmean(t.total_tokens for t in own) for kind, own in kinds.items()},
        "kept_lengths": {
            kind: fmean(t.tokens for t in [t for t in own if t.usable] or own) for kind, own in kinds.items()
        },
        "yields": {kind: fmean(t.usable for t in own) for kind, own in kinds.items()},
        "generating": sum(trace.total_tokens for trace in traces) / busy,
        "training": trained.work["training_tokens"] / trained.work["training_seconds"],
        "start_generating": whole - busy,
        "start_training": training_whole - trained.work["training_seconds"],
    }


def _measured(run: Run, resources: Resources) -> Measured:
    journal = Cache(cache_root(), hardware.describe()).journal("trials", {"hardware": hardware.describe()})
    shaping = run.model_dump(include={"backbone", "dataset", "task", "decoding", "recipe", "cap", "hra_cap"})
    (found,) = remembered(journal, [[shaping, resources.model_dump()]], lambda _: [(0, _measure(run, resources))])
    return Measured(**found)


def _row(name: str, experiment: Experiment, resources: Resources) -> dict[str, Any]:
    (stage, _, key), method = name.partition("@"), None
    lpd, methods = experiment.lpd, experiment.methods.prompted + experiment.methods.trained
    if stage in ("answer", "examples", "train", "evaluate"):
        key, method = {f"{run}-{own}": (run, own) for run in experiment.runs for own in methods}[key]
    run = experiment.runs[key] if key else next(iter(experiment.runs.values()))
    if stage in ("teacher_traces", "train_pruner"):
        run = run.model_copy(update={"backbone": lpd.backbone, "dataset": lpd.dataset, "cap": lpd.cap})
    elif not key:
        return {
            "Stage": name,
            "Teacher calls": lpd.samples if stage == "labels" and lpd.teacher.model != RULES else None,
        }
    m, model = _measured(run, resources), Model(run.backbone.model, run.backbone.revision)
    if (stages := methods_work(run, m).get(method) if method else papers_work(run, m)) is None:
        return {"Stage": f"{name} (not counted)"}
    work, memory = stages.get(stage, Work()), memory_needed(model, run.decoding.dtype)
    seconds = work.generated / m.generating + work.trained / m.training
    if stage == "teacher_traces":
        tried = min(m.sizes["a"] + m.sizes["b"], max(2, 1 / max(m.yields[PLAIN], 1e-9)) * lpd.samples)
        work = Work(tried * m.lengths[PLAIN])
        seconds = work.generated / m.generating
    elif stage == "train_pruner":
        work, pruner = (
            Work(0, lpd.schedule.epochs * lpd.samples * m.kept_lengths[PLAIN]),
            Model(lpd.pruner.model, lpd.pruner.revision),
        )
        # Full fine-tuning takes 6 FLOP for each weight and token, where LoRA takes 4.
        seconds = work.trained / m.training * 1.5 * pruner.parameters() / model.parameters()
        memory = pruners_memory(pruner, lpd.schedule.samples_per_step)
    if not any(work):
        return {"Stage": name}
    seconds += m.start_training if work.trained else m.start_generating
    return {
        "Stage": name,
        "Generated tokens": round(work.generated) or None,
        "Trained tokens": round(work.trained) or None,
        "Least memory, GB": memory / hardware.GB,
        "Minutes": seconds / 60,
    }


def plan_table() -> Table:
    params = load_params()
    rows = [_row(name, params.experiment, params.resources) for name in would_run(["table1"])]
    if not rows:
        return Table("Plan for `make table1`", [], ["Every stage is up to date."])
    summed = ("Generated tokens", "Trained tokens", "Teacher calls", "Minutes")
    total = {column: sum(row.get(column) or 0 for row in rows) for column in summed}
    notes = [
        f"About {timedelta(minutes=round(total['Minutes']))}, one stage at a time, on {hardware.describe()}.",
        "These are estimates from a short trial. Work that the cache already holds will take less.",
    ]
    blank = dict.fromkeys(["Stage", *summed[:3], "Least memory, GB", "Minutes"])
    return Table("Plan for make table1", [blank | row for row in [*rows, {"Stage": "Total"} | total]], notes)
