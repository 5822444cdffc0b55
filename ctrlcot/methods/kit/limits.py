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
from ctrlcot.task import AnswerLine

_ANSWER_ROOM = 48  # tokens, which most answers fit in. One that does not is generated again under the job's own cap.


def _longest(text: str, fits: Callable[[str], bool]) -> str:
    """The longest start of the text that fits, and that ends on a whole word, number or formula."""
    ends = [end for _, end in unit_spans(text)]
    kept = bisect_left(ends, True, key=lambda end: not fits(text[:end]))
    return text[: ends[kept - 1]] if kept else ""


def _shortened(trace: Trace, limit: int, chat: Chat) -> str:
    """At most `limit` tokens of the reasoning."""
    reasoning = finished(trace.reasoning) if trace.stop == "cap" else trace.reasoning
    return _longest(reasoning, lambda head: chat.count(head) <= limit).removesuffix(trace.answer_line.mark)


def _closed(written: str, line: AnswerLine) -> str | None:
    """What the model wrote in the answer line that was opened for it, if it closed that line."""
    if line.opening.endswith("{"):
        return next((written[: end - 2] for start, end in groups(f"{{{written}") if start == 0), None)
    answer, closing, _ = written.lstrip().partition(line.closing or "\n")
    return answer if closing else None


def _answer(written: str, line: AnswerLine) -> str:
    """As far as it is an answer. Reasoning that goes on there is past the limit, and is dropped."""

    def only_answers(text: str) -> bool:
        return not task.reasoning(task.target("", text))

    closed = _closed(written, line)
    if closed is not None and only_answers(closed):
        return closed.strip()
    return _longest(finished((closed or written).strip().partition("\n")[0].rstrip("$ ")), only_answers)


def _answers(generator: Generator, method: str, heads: dict[int, tuple[Job, str]]) -> dict[int, str]:
    """What the model writes in an answer line that is opened after each job's reasoning. That closes its thinking."""
    line, written = generator.chat.task.answer_line, dict[int, str]()
    caps = dict.fromkeys(heads, _ANSWER_ROOM)
    while caps:
        # A space belongs to the token that follows it.
        prompts = [replace(heads[at][0].prompt, start=heads[at][1] + line.opening.rstrip()) for at in caps]
        answers = dict(zip(caps, generator.generate(prompts, list(caps.values()), f"{method}, answers"), strict=True))
        written |= {at: generator.chat.decode(answer.ids) for at, answer in answers.items()}
        unfinished = [at for at, answer in answers.items() if not answer.stopped and _closed(written[at], line) is None]
        caps = {at: heads[at][0].cap for at in unfinished if heads[at][0].cap > caps[at]}
    return written


def _cut_off_answering(trace: Trace, limit: int, chat: Chat) -> bool:
    head, mark, _ = trace.output.rpartition(trace.answer_line.mark)
    return trace.stop == "cap" and (
        trace.tokens <= limit or (bool(mark) and chat.count(trace.thinking or head) <= limit)
    )


def write_within(generator: Generator, method: str, jobs: Sequence[Job], limits: Sequence[int]) -> list[Trace]:
    """Like `write`, but no trace reasons past its limit. It works on any engine, by generating again."""
    chat = generator.chat
    roomy = [job._replace(cap=min(job.cap, limit + _ANSWER_ROOM)) for job, limit in zip(jobs, limits, strict=True)]
    traces = dict(enumerate(write(generator, method, roomy)))
    long = [at for at, trace in traces.items() if roomy[at] != jobs[at] and _cut_off_answering(trace, limits[at], chat)]
    traces.update(zip(long, write(generator, f"{method}, long answers", [jobs[at] for at in long]), strict=True))
    return closed_at(generator, method, jobs, limits, list(traces.values()))


def closed_at(
    generator: Generator, method: str, jobs: Sequence[Job], limits: Sequence[int], outputs: Sequence[Trace]
) -> list[Trace]:
    """The jobs' outputs. Each that reasons past its limit is cut back, and is given an answer from there."""
    chat, line, traces = generator.chat, generator.chat.task.answer_line, dict(enumerate(outputs))
    heads = {at: _shortened(trace, limits[at], chat) for at, trace in traces.items() if trace.tokens > limits[at]}
    written = _answers(generator, method, {at: (jobs[at], head) for at, head in heads.items()})
    for at, head in heads.items():
        whole, may_think = line.target(head, answer := _answer(written[at], line)), jobs[at].prompt.may_think
        thinks = chat.template(may_think).thinks
        traces[at] = replace(
            traces[at], thinking=head if thinks else None, output=line.target("", answer).lstrip() if thinks else whole,
            tokens=chat.count(head), total_tokens=len(chat.start_ids(whole, may_think)), stop="limit",
        )  # fmt: skip
    return list(traces.values())
