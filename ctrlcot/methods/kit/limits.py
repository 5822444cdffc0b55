"""The hard limit: at the limit, the reasoning is closed and the model gives its answer."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.model.chat import Chat
from ctrlcot.pruning.units import finished, groups, unit_spans
from ctrlcot.store.records import Trace

_ANSWER_ROOM = 48  # tokens, which most answers fit in. One that does not is generated again under the job's own cap.
_THINKING = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}


def _longest(text: str, fits: Callable[[str], bool]) -> str:
    """The longest start of the text that fits, and that ends on a whole word, number or formula."""
    ends = [end for _, end in unit_spans(text)]
    kept = bisect_left(ends, True, key=lambda end: not fits(text[:end]))
    return text[: ends[kept - 1]] if kept else ""


def _shortened(trace: Trace, limit: int, chat: Chat) -> str:
    """At most `limit` tokens of the reasoning, with its thinking closed."""

    def closed(head: str) -> str:
        head = head.removesuffix(task.ANSWER_MARK)
        begun = "<think>" * chat.opens_thinking + head
        return head + "".join(f"\n{end}" for start, end in _THINKING.items() if begun.rfind(start) > begun.rfind(end))

    reasoning = task.reasoning(trace.output)
    reasoning = finished(reasoning) if trace.stop == "cap" else reasoning
    head = closed(_longest(reasoning, lambda head: chat.count(closed(head)) <= limit))
    return head if chat.count(head) <= limit else ""


def _boxed(written: str) -> str | None:
    """What the model wrote in the box that was opened for it, if it closed that box."""
    return next((written[: end - 2] for start, end in groups(f"{{{written}") if start == 0), None)


def _answer(written: str) -> str:
    """The box's content, as far as it is an answer. Reasoning that goes on there is past the limit, and is dropped."""

    def only_answers(text: str) -> bool:
        return not task.reasoning(task.target("", text))

    boxed = _boxed(written)
    if boxed is not None and only_answers(boxed):
        return boxed.strip()
    line = (boxed or written).strip().partition("\n")[0].rstrip("$ ")
    return _longest(finished(line), only_answers)


def _answers(generator: Generator, method: str, closed: dict[int, tuple[Job, str]]) -> dict[int, str]:
    """What the model writes in a box that is opened after each job's reasoning."""
    written: dict[int, str] = {}
    caps = dict.fromkeys(closed, _ANSWER_ROOM)
    while caps:
        prompts = [replace(closed[at][0].prompt, start=closed[at][1] + task.ANSWER_OPENING) for at in caps]
        answers = dict(zip(caps, generator.generate(prompts, list(caps.values()), f"{method}, answers"), strict=True))
        written |= {at: generator.chat.decode(answer.ids) for at, answer in answers.items()}
        unfinished = [at for at, answer in answers.items() if not answer.stopped and _boxed(written[at]) is None]
        caps = {at: closed[at][0].cap for at in unfinished if closed[at][0].cap > caps[at]}
    return written


def _cut_off_answering(trace: Trace, limit: int, chat: Chat) -> bool:
    head, mark, _ = trace.output.rpartition(task.ANSWER_MARK)
    return trace.stop == "cap" and bool(mark) and chat.count(head) <= limit


def write_within(generator: Generator, method: str, jobs: Sequence[Job], limits: Sequence[int]) -> list[Trace]:
    """Like `write`, but no trace reasons past its limit. It works on any engine, by generating again."""
    chat = generator.chat
    roomy = [job._replace(cap=min(job.cap, limit + _ANSWER_ROOM)) for job, limit in zip(jobs, limits, strict=True)]
    traces = dict(enumerate(write(generator, method, roomy)))
    long = [at for at, trace in traces.items() if roomy[at] != jobs[at] and _cut_off_answering(trace, limits[at], chat)]
    traces.update(zip(long, write(generator, f"{method}, long answers", [jobs[at] for at in long]), strict=True))

    heads = {at: _shortened(trace, limits[at], chat) for at, trace in traces.items() if trace.tokens > limits[at]}
    written = _answers(generator, method, {at: (jobs[at], head) for at, head in heads.items()})
    for at, head in heads.items():
        output = task.target(head, _answer(written[at]))
        counts = {"tokens": chat.count(head), "total_tokens": chat.count(output)}
        traces[at] = replace(traces[at], output=output, stop="limit", **counts)  # type: ignore[arg-type]
    return list(traces.values())
