"""Writing traces, grading them, and the answer-consistency filter (Eq. 4)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from ctrlcot import task
from ctrlcot.config import STRENGTHS
from ctrlcot.console import report_filter, say
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.grader import grade
from ctrlcot.grading.steps import false_steps
from ctrlcot.model.chat import Vocabulary
from ctrlcot.store.records import NO_STRENGTH, Example, Trace
from ctrlcot.task import Problem, Prompt


class Job(NamedTuple):
    problem: Problem
    variant: str
    prompt: Prompt
    cap: int
    budget: int | None = None
    seed: int | None = None


def measure(vocabulary: Vocabulary, ids: list[int]) -> tuple[str, int, int]:
    """An output's text, its reasoning tokens (those before the answer line) and all its tokens."""
    output = vocabulary.decode(ids)
    reasoning = task.reasoning(output)
    return output, len(ids) if reasoning == output else vocabulary.count(reasoning), len(ids)


def write(generator: Generator, method: str, jobs: Sequence[Job]) -> list[Trace]:
    completions = generator.generate(
        [job.prompt for job in jobs], [job.cap for job in jobs], method, [job.seed for job in jobs]
    )
    traces = []
    for (problem, variant, _, _, budget, _), (ids, stopped) in zip(jobs, completions, strict=True):
        stop: Literal["end", "cap"] = "end" if stopped else "cap"
        about = (problem.id, problem.question, problem.gold, problem.level, method, variant)
        traces.append(Trace(*about, *measure(generator.chat, ids), stop, budget, also=problem.also))
    return traces


def plain(generator: Generator, method: str, problems: Sequence[Problem], cap: int) -> list[Trace]:
    """Outputs under the plain prompt: Original's from the backbone, and BFR's from its adapter."""
    return write(generator, method, [Job(p, NO_STRENGTH, task.plain(p.question), cap) for p in problems])


def at_strengths(
    generator: Generator, method: str, prompt: Callable[[str, float], Prompt],
    problems: Sequence[Problem], strengths: Sequence[str], cap: int,
) -> list[Trace]:  # fmt: skip
    """Outputs under a prompt that states each strength's ratio: LC-Prompt's and TokenSkip's."""
    jobs = [Job(p, name, prompt(p.question, STRENGTHS[name]), cap) for name in strengths for p in problems]
    return write(generator, method, jobs)


def graded(traces: Sequence[Trace]) -> list[Trace]:
    verdicts = grade([(trace.gold, *trace.also) for trace in traces], [trace.output for trace in traces])
    return [replace(t, correct=v.correct, timed_out=v.timed_out) for t, v in zip(traces, verdicts, strict=True)]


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


def sound(traces: Sequence[Trace]) -> list[Trace]:
    """Of traces that passed the answer filter, those with no false arithmetic."""
    kept = [trace for trace in traces if not false_steps(trace.output)]
    report_filter("The step check", len(kept), len(traces), "raise dataset.train_size, or use a stronger backbone")
    return kept


def example(trace: Trace, prompt: Prompt, reasoning: str | None = None) -> Example:
    """A sample whose target is the trace's reasoning, or the given one, and then the answer line."""
    text = task.reasoning(trace.output) if reasoning is None else reasoning
    return Example(trace.id, prompt, task.target(text, trace.gold))
