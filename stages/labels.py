"""Have the teacher compress its traces, and turn what it kept into word labels."""

from ctrlcot.core import prompts
from ctrlcot.core.console import report_filter
from ctrlcot.pruning import teacher as teachers
from ctrlcot.pruning.labels import align, filter_labels
from ctrlcot.pruning.pruner import Pruner
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    teacher = stage.lpd.teacher
    texts = [prompts.reasoning(trace.output) for trace in stage.traces("teacher_traces")]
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
