"""The hard limit: at the limit, the reasoning is closed and the model gives its answer."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.extract import boxes
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.model.chat import Vocabulary
from ctrlcot.store.records import Trace

_ANSWER_ROOM = 48  # tokens
_INSIDE_A_WORD = re.compile(r"[0-9A-Za-z]\0[0-9A-Za-z]|\d\0[.,]\d|\d[.,]\0\d")


def _shortened(reasoning: str, limit: int, vocabulary: Vocabulary, opened: bool) -> str:
    """At most `limit` tokens that end on a whole word. `opened` says that the prompt opens a <think> tag."""
    ids = vocabulary.encode(reasoning)
    for keep in range(limit, 0, -1):
        head = vocabulary.decode(ids[:keep])
        around = reasoning[max(0, len(head) - 2) : len(head)] + "\0" + reasoning[len(head) :][:2]
        whole = reasoning.startswith(head) and not _INSIDE_A_WORD.search(around)
        head = head.rstrip()
        head += "\n</think>" * ((opened or "<think>" in head) and "</think>" not in head)
        if whole and vocabulary.count(head) <= limit:
            return head
    return ""


def write_within(generator: Generator, method: str, jobs: Sequence[Job], limits: Sequence[int]) -> list[Trace]:
    """Like `write`, but no trace reasons past its limit. It takes two calls of any engine."""
    chat = generator.chat
    roomy = [job._replace(cap=min(job.cap, limit + _ANSWER_ROOM)) for job, limit in zip(jobs, limits, strict=True)]
    traces = write(generator, method, roomy)
    heads = {
        index: _shortened(task.reasoning(trace.output), limit, chat, chat.opens_thinking)
        for index, (trace, limit) in enumerate(zip(traces, limits, strict=True))
        if trace.tokens > limit
    }
    closing = [replace(jobs[index].prompt, start=head + task.ANSWER_OPENING) for index, head in heads.items()]
    answers = generator.generate(closing, [_ANSWER_ROOM] * len(closing), f"{method}, answers")
    for (index, head), answer in zip(heads.items(), answers, strict=True):
        written = chat.decode(answer.ids).partition("\n")[0]
        boxed = [content for start, _, content in boxes(f"\\boxed{{{written}") if start == 0]
        output = task.target(head, (boxed or [written.partition("}")[0]])[0])
        counts = {"tokens": chat.count(head), "total_tokens": chat.count(output)}
        traces[index] = replace(traces[index], output=output, stop="limit", **counts)  # type: ignore[arg-type]
    return traces
