"""Traces whose lines are counted down to the answer.

To follow a budget in tokens, a reasoner must learn to sense its own length, which takes many samples. To follow
a countdown, it only has to copy a number from the prompt, take one off at each line, and answer at zero.
"""

import re
from collections.abc import Sequence

from ctrlcot.core import prompts
from ctrlcot.core.records import Example, Trace
from ctrlcot.method.traces import example
from ctrlcot.pruning.formulas import whole_lines
from ctrlcot.pruning.words import THINK_TAG


def counted_down(trace: Trace) -> Example:
    """A sample that asks for as many lines as the trace has, and starts each with the number left."""
    left, marked = 0, ["[0]"]
    for line in reversed(whole_lines(prompts.reasoning(trace.output))):
        if THINK_TAG.fullmatch(line):  # Servers look for these tags, so they stay as they are.
            marked.append(line)
        else:
            left += 1
            marked.append(f"[{left}] {line}")
    return example(trace, prompts.with_lines(trace.question, left), "\n".join(reversed(marked)))


def trained_range(examples: Sequence[Example]) -> list[int]:
    """Numbers of lines that double from one up to the most that these samples ask for."""
    most = max(int(number) for sample in examples for number in re.findall(r"\d+", sample.prompt.tag))
    return sorted({most, *(2**power for power in range(most.bit_length()))})
