"""Original, LC-Prompt, Truncation and TokenSkip (§4.1)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice

from ctrlcot.core import prompts
from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.config import STRENGTHS
from ctrlcot.core.digest import draw
from ctrlcot.core.records import NO_STRENGTH, Example, Problem, Prompt, Trace
from ctrlcot.engines.generator import Generator
from ctrlcot.method.traces import Job, example, measure, write


def plain(generator: Generator, method: str, problems: Sequence[Problem], cap: int) -> list[Trace]:
    """Outputs under the plain prompt: Original's from the backbone, and BFR's from its adapter."""
    return write(generator, method, [Job(p, NO_STRENGTH, prompts.plain(p.question), cap) for p in problems])


def at_strengths(
    generator: Generator, method: str, prompt: Callable[[str, float], Prompt],
    problems: Sequence[Problem], strengths: Sequence[str], cap: int,
) -> list[Trace]:  # fmt: skip
    """Outputs under a prompt that states each strength's ratio: LC-Prompt's and TokenSkip's."""
    jobs = [Job(p, name, prompt(p.question, STRENGTHS[name]), cap) for name in strengths for p in problems]
    return write(generator, method, jobs)


def truncation_limit(cap: int, strength: str) -> int:
    return round(cap * STRENGTHS[strength])


def truncate(trace: Trace, method: str, strength: str, cap: int, backbone: Vocabulary) -> Trace:
    """The output as it would be under the cap times the strength's ratio. Nothing is generated."""
    limit = truncation_limit(cap, strength)
    trace = replace(trace, method=method, variant=strength)
    if trace.total_tokens < limit:
        return trace
    output, tokens, total = measure(backbone, backbone.encode(trace.output)[:limit])
    return replace(trace, output=output, tokens=tokens, total_tokens=total, stop="cap")


def tokenskip_examples(
    compress: Callable[[list[tuple[str, float]]], list[str]],
    own: Sequence[Trace],
    ratios: Sequence[float],
    seed: int,
    count: int | None = None,
) -> list[Example]:
    """TokenSkip's training set: each of the backbone's own correct traces, at one random ratio.

    For a control with `count` samples, the traces come round again, each time at their next ratio.
    """
    chosen = [
        (trace, sorted(ratios)[(int(draw(seed, trace.question) * len(ratios)) + number // len(own)) % len(ratios)])
        for number, trace in enumerate(islice(cycle(own), count or len(own)))
    ]
    texts = compress([(prompts.reasoning(trace.output), ratio) for trace, ratio in chosen])
    return [
        example(trace, prompts.tokenskip(trace.question, ratio), text)
        for (trace, ratio), text in zip(chosen, texts, strict=True)
    ]
