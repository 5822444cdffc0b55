"""`ctrlcot plan`: what `make table1` would run, and what that would cost on this machine.

A trial on a few of a run's own problems gives its lengths, yields and speeds. What the adapters will
write cannot be tried yet, so they are taken to write what they are asked for.
"""

import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ctrlcot import task
from ctrlcot.commands import probe
from ctrlcot.commands.graph import would_run
from ctrlcot.config import STRENGTHS, Experiment, Resources, Run, load_params
from ctrlcot.data.splits import load_splits
from ctrlcot.methods.kit.traces import Job, example
from ctrlcot.methods.paper import hra
from ctrlcot.model import hardware
from ctrlcot.model.fit import memory_needed, pruners_memory
from ctrlcot.model.models import Model
from ctrlcot.pruning.teacher import RULES
from ctrlcot.report.table import Table
from ctrlcot.store.cache import Cache, cache_root, remembered
from ctrlcot.task import TIERS, ULTRA_CONCISE

PLAIN = "plain"
_TRIAL_PROBLEMS = {"cpu": 16, "cuda": 64}
_ANSWER_LINE, _TAG = 12, 16  # tokens


@dataclass(frozen=True)
class Measured:
    sizes: dict[str, int]  # of each split
    prompt: float  # tokens
    lengths: dict[str, float]  # of all outputs, for each tier and for PLAIN
    kept_lengths: dict[str, float]  # of those that pass the answer filter
    yields: dict[str, float]
    generating: float  # output tokens a second
    training: float  # tokens a second
    start_generating: float  # seconds
    start_training: float


class Work(NamedTuple):
    generated: float = 0
    trained: float = 0


def _measure(run: Run, resources: Resources) -> dict[str, Any]:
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


def _work(run: Run, m: Measured) -> dict[str, Work]:
    a, b, validation, test = (m.sizes[part] for part in ("a", "b", "validation", "test"))
    plain, seed, solved = m.lengths[PLAIN], m.kept_lengths[ULTRA_CONCISE], m.yields[PLAIN]
    frame, epochs, tried = m.prompt + _TAG + _ANSWER_LINE, run.recipe.epochs, test + validation
    ratios = [STRENGTHS[name] for name in run.strengths]
    given = [run.budgets.get(name, "auto") for name in run.strengths]
    asked = [ratio * plain if budget == "auto" else budget for ratio, budget in zip(ratios, given, strict=True)]
    lengths = [(name, run.lengths.get(name, "auto")) for name in {*run.strengths, *run.lengths}]
    ceilings = [STRENGTHS[name] * plain if length == "auto" else length for name, length in lengths]
    plus_epochs = run.options.get("plus_recipe", {}).get("epochs", epochs)
    search = [min(budget, plain) + _ANSWER_LINE for budget in run.bfr_budgets]
    pool = sum(m.yields[tier] * (frame + m.kept_lengths[tier]) for tier in TIERS)
    pool += solved * sum(frame + ratio * seed for ratio in run.ratios)
    return {
        "original": Work(test * plain),
        "answer lc-prompt": Work(test * plain * len(ratios)),
        "own_traces": Work((a + b + validation) * plain),
        "hra": Work(b * sum(m.lengths[tier] for tier in TIERS) + a * m.lengths[ULTRA_CONCISE]),
        "train_mcg": Work(0, epochs * a * m.yields[ULTRA_CONCISE] * sum(frame + ratio * seed for ratio in run.ratios)),
        "dag": Work(b * sum(ratio * seed + _ANSWER_LINE for ratio in run.ratios)),
        "train_bcr": Work(0, epochs * b * pool),
        "eval_bcr": Work(tried * sum(n + _ANSWER_LINE for n in asked) + validation * sum(search) * ("auto" in given)),
        "bfr_data": Work(a * sum(search)),
        "train_bfr": Work(0, epochs * a * solved * (frame + search[0])),
        "eval_bfr": Work(tried * search[0]),
        "train tokenskip": Work(
            0, epochs * (a + b) * solved * (frame + fmean(run.tokenskip_ratios) * m.kept_lengths[PLAIN])
        ),
        # A concise trace has about half of a plain one's tokens, and its working a third of that.
        "examples plus": Work((a + b) * (1 + run.options.get("plus_samples", 2)) * plain * 2 / 3),
        "train plus": Work(0, plus_epochs * (a + b) * solved * (frame + plain * 0.6)),
        "evaluate plus": Work(tried * sum(min(n, plain / 2) + _ANSWER_LINE for n in ceilings)),
        "evaluate tokenskip": Work(test * sum(ratio * plain + _ANSWER_LINE for ratio in ratios)),
    }


def _row(name: str, experiment: Experiment, resources: Resources) -> dict[str, Any]:
    stage, _, key = name.partition("@")
    lpd, methods = experiment.lpd, experiment.methods.prompted + experiment.methods.trained
    if stage in ("answer", "examples", "train", "evaluate"):
        stage, key = {f"{run}-{own}": (f"{stage} {own}", run) for run in experiment.runs for own in methods}[key]
    run = experiment.runs[key] if key else next(iter(experiment.runs.values()))
    if stage in ("teacher_traces", "train_pruner"):
        run = run.model_copy(update={"backbone": lpd.backbone, "dataset": lpd.dataset, "cap": lpd.cap})
    elif not key:
        return {
            "Stage": name,
            "Teacher calls": lpd.samples if stage == "labels" and lpd.teacher.model != RULES else None,
        }
    m, model = _measured(run, resources), Model(run.backbone.model, run.backbone.revision)
    work, memory = _work(run, m).get(stage, Work()), memory_needed(model, run.decoding.dtype)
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
        "These are estimates from a short trial. Work that the cache already holds will take less, and methods of "
        "your own are not counted.",
    ]
    blank = dict.fromkeys(["Stage", *summed[:3], "Least memory, GB", "Minutes"])
    return Table("Plan for make table1", [blank | row for row in [*rows, {"Stage": "Total"} | total]], notes)
