"""Writing traces, grading them, and the answer-consistency filter (Eq. 4)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ctrlcot import task
from ctrlcot.config import GRADERS, STRENGTHS
from ctrlcot.console import report_filter, say
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.grader import grade
from ctrlcot.grading.own import is_right
from ctrlcot.grading.steps import false_steps
from ctrlcot.model.chat import Chat
from ctrlcot.store.records import NO_STRENGTH, Example, Trace
from ctrlcot.task import Problem, Prompt


class Job(NamedTuple):
    problem: Problem
    variant: str
    prompt: Prompt
    cap: int
    budget: int | None = None
    seed: int | None = None


def sample_seeds(seed: int, count: int) -> list[int]:
    """Methods that sample the same prompt under one run's seed get the same outputs, so the cache serves them all."""
    return [seed * 1000 + number for number in range(count)]


def measured(trace: Trace, chat: Chat, ids: list[int], may_think: bool = True) -> Trace:
    """The trace with these tokens as its output. Its reasoning is its thinking, or else all before the answer line."""
    thinking, output = chat.read(ids, may_think)
    trace = replace(trace, thinking=thinking, output=output, tokens=len(ids), total_tokens=len(ids))
    whole = not thinking and (reasoning := trace.reasoning) == output
    return trace if whole else replace(trace, tokens=chat.count(thinking or reasoning))


def write(generator: Generator, method: str, jobs: Sequence[Job]) -> list[Trace]:
    completions = generator.generate(
        [job.prompt for job in jobs], [job.cap for job in jobs], method, [job.seed for job in jobs]
    )
    chat, traces = generator.chat, []
    for (problem, variant, prompt, _, budget, _), (ids, stopped) in zip(jobs, completions, strict=True):
        blank = Trace(
            problem.id, problem.question, problem.gold, problem.level, method, variant, "", 0, 0,
            "end" if stopped else "cap", budget,
            also=problem.also, answer_format=chat.task.answer_format, grader=chat.task.grader,
        )  # fmt: skip
        traces.append(measured(blank, chat, ids, prompt.may_think))
    return traces


def plain(
    generator: Generator, method: str, problems: Sequence[Problem], cap: int, may_think: bool = True
) -> list[Trace]:
    """Outputs under the plain prompt: Original's from the backbone, and BFR's from its adapter."""
    jobs = [Job(p, NO_STRENGTH, replace(task.plain(p.question), may_think=may_think), cap) for p in problems]
    return write(generator, method, jobs)


def at_strengths(
    generator: Generator, method: str, prompt: Callable[[str, float], Prompt],
    problems: Sequence[Problem], strengths: Sequence[str], cap: int,
) -> list[Trace]:  # fmt: skip
    """Outputs under a prompt that states each strength's ratio: LC-Prompt's and TokenSkip's."""
    jobs = [Job(p, name, prompt(p.question, STRENGTHS[name]), cap) for name in strengths for p in problems]
    return write(generator, method, jobs)


def graded(traces: Sequence[Trace]) -> list[Trace]:
    """Each by its task's grader. Only the reply is read: an answer that stays in the thinking reaches nobody."""
    ours = [trace for trace in traces if not trace.grader]
    verdicts = iter(grade([(t.gold, *t.also) for t in ours], [t.answer_line.boxed(t.output) for t in ours]))
    return [
        replace(t, correct=is_right(GRADERS / f"{t.grader}.py", (t.gold, *t.also), t.output))
        if t.grader
        else replace(t, **next(verdicts)._asdict())
        for t in traces
    ]


def report_yield(name: str, traces: Sequence[Trace], remedy: str) -> None:
    """Say what the filter keeps of each variant, and stop the method if it keeps nothing at all."""
    variants = dict.fromkeys(trace.variant for trace in traces)
    for variant in variants if len(variants) > 1 else ():
        own = [trace.usable for trace in traces if trace.variant == variant]
        say(f"  {variant}: {sum(own)} of {len(own)}")
    capped = sum(trace.stop == "cap" for trace in traces)
    cause = f"{capped} hit the cap, and the other {len(traces) - capped} miss the answer; {remedy}"
    report_filter(name, sum(trace.usable for trace in traces), len(traces), cause)


def usable(traces: Iterable[Trace], problems: Iterable[Problem] | None = None) -> list[Trace]:
    """The traces that pass the filter, of these problems if any are named."""
    ids = None if problems is None else {problem.id for problem in problems}
    return [trace for trace in traces if trace.usable and (ids is None or trace.id in ids)]


def shortest(traces: Iterable[Trace]) -> list[Trace]:
    """Each problem's shortest output, or the first of those that tie."""
    best: dict[str, Trace] = {}
    for trace in traces:
        best[trace.id] = min(best.get(trace.id, trace), trace, key=lambda own: own.total_tokens)
    return list(best.values())


def sound(traces: Sequence[Trace]) -> list[Trace]:
    """Of traces that passed the answer filter, those with no false arithmetic."""
    kept = [trace for trace in traces if not false_steps(trace.text)]
    report_filter("The step check", len(kept), len(traces), "raise dataset.train_size, or use a stronger backbone")
    return kept


def example(trace: Trace, prompt: Prompt, reasoning: str | None = None) -> Example:
    """A sample whose target is the trace's reasoning, or the given one, and then the answer line."""
    text = trace.reasoning if reasoning is None else reasoning
    return Example(trace.id, prompt, trace.answer_line.target(text, trace.gold))
