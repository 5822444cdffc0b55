"""A trace's working: its equations alone, as far as the last one that gives the answer."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ctrlcot.core import prompts
from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.console import say
from ctrlcot.core.records import Trace
from ctrlcot.grading.grader import grade
from ctrlcot.pruning.formulas import whole_lines


def _equations(trace: Trace) -> list[str]:
    lines = whole_lines(prompts.reasoning(trace.output))
    return list(dict.fromkeys(line for line in lines if re.search(r"\d", line.partition("=")[2])))


def workings(traces: Sequence[Trace], backbone: Vocabulary) -> list[Trace]:
    """A trace in which no equation gives the answer has none: it may only be stating what it was shown."""
    equations = [_equations(trace) for trace in traces]
    golds = [trace.gold for trace, lines in zip(traces, equations, strict=True) for _ in lines]
    verdicts = iter(grade(golds, [line for lines in equations for line in lines]))
    found = []
    for trace, lines in zip(traces, equations, strict=True):
        # Not the first: a step on the way often has the answer's value by chance.
        if reached := [number for number, _ in enumerate(lines, 1) if next(verdicts).correct]:
            opening, closing = ([tag] * (tag in trace.output) for tag in ("<think>", "</think>"))
            text = "\n".join(opening + lines[: reached[-1]] + closing)
            tokens = backbone.count(text)
            found.append(replace(trace, method="Working", output=text, tokens=tokens, total_tokens=tokens))
    say(f"In {len(found)} of {len(traces)} traces, an equation gives the answer")
    return found
