"""Logic-Preserving Distillation (§3.3, Appendix C), which makes one pruner for all runs."""

from ctrlcot.console import report_filter
from ctrlcot.methods.paper import lpd
from ctrlcot.pruning import teacher as teachers
from ctrlcot.pruning.distil import distil
from ctrlcot.pruning.labels import Labelled, align, filter_labels
from ctrlcot.pruning.pruner import Pruner
from ctrlcot.store import records
from ctrlcot.store.files import copy
from ctrlcot.store.project import ARTIFACTS, LPD
from stages.harness.stage import Stage
from stages.lab import Lab


def teacher_traces(stage: Stage) -> None:
    """Have the LPD backbone write correct traces for the teacher to compress."""
    stage.gives = ["traces.jsonl"]
    problems = stage.problems("a") + stage.problems("b")
    stage.save("traces.jsonl", lpd.teacher_traces(Lab(stage).backbone(), problems, stage.lpd.samples, stage.lpd.cap))


def labels(stage: Stage) -> None:
    """Have the teacher compress its traces, and turn what it kept into word labels."""
    stage.gives, teacher = ["labels.jsonl"], stage.lpd.teacher
    stage.cache.rescue("teacher", ARTIFACTS / "labels" / LPD)  # In a clone, that is the only copy of paid replies.
    texts = [trace.reasoning for trace in stage.traces("teacher_traces")]
    replies: list[str | None]
    if teacher.model == teachers.RULES:
        scores = Pruner(stage.model("stock_pruner"), stage.cache).score(texts)
        replies = [teachers.by_rules(text, own, teacher.keep) for text, own in zip(texts, scores, strict=True)]
    else:
        replies = teachers.by_api(texts, teacher, stage.resources.concurrency, stage.cache)
    aligned = [align(text, reply) for text, reply in zip(texts, replies, strict=True) if reply]
    kept = filter_labels(aligned)
    remedy = "the teacher rewrote the traces instead of deleting words; use another lpd.teacher"
    report_filter("The label filter", len(kept), len(aligned), remedy)
    stage.save("labels.jsonl", kept)


def train_pruner(stage: Stage) -> None:
    """Fine-tune LLMLingua-2 on the labels."""
    stage.gives = ["model"]
    rows = records.load(stage.input("labels", "labels.jsonl"), Labelled)
    trained = distil(
        stage.model("stock_pruner"), rows, stage.lpd.schedule, stage.lpd.seed, stage.resources, stage.cache
    )
    copy(trained, stage.out / "model")
