"""The grader against a plain Math-Verify loop."""

import random
from statistics import fmean

from benchmarks import inputs
from benchmarks.measure import Rows, agreeing, row, timed
from ctrlcot.commands.probe import isolated


def _ours(golds: list[str], outputs: list[str]) -> list[bool]:
    from ctrlcot import grade

    return grade(golds, outputs)


def _peer(golds: list[str], outputs: list[str]) -> list[bool]:
    from math_verify import parse, verify

    return [verify(parse(f"$\\boxed{{{gold}}}$"), parse(output)) for gold, output in zip(golds, outputs, strict=True)]


def _side(ours: bool, golds: list[str], outputs: list[str]) -> tuple[list[bool], float]:
    return timed(lambda: (_ours if ours else _peer)(golds, outputs))


def run() -> Rows:
    """Each side starts in a new process, with cold parser caches, and its time includes its imports."""
    rows, everything = {}, inputs.traces("*qwen2.5*")
    for name, traces in {"grade_small": random.Random(0).sample(everything, 100), "grade": everything}.items():
        golds, outputs = ([str(trace[key]) for trace in traces] for key in ("gold", "output"))
        (ours, our_time), (peer, peer_time) = (isolated(_side, side, golds, outputs)[0] for side in (True, False))
        same = agreeing(fmean(a == b for a, b in zip(ours, peer, strict=True)), 0.96, "the verdicts")
        rows[name] = row(len(traces), "traces", our_time, peer_time, same_verdicts=same)
    return rows
