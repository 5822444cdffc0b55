"""Samples that teach a budget as a ceiling: write the fullest form of the reasoning that fits."""

from collections.abc import Sequence

from ctrlcot import task
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.traces import example
from ctrlcot.model.chat import Vocabulary
from ctrlcot.store.digest import draw
from ctrlcot.store.records import Example, Trace


def ladder(longest: int) -> list[int]:
    """16, 24, 32, 48, 64 and so on, until one holds `longest`. A few ceilings can be learnt from a few samples."""
    rungs = [16, 24]
    while rungs[-1] < longest:
        rungs.append(2 * rungs[-2])
    return rungs


def under_ceilings(
    traces: Sequence[Trace], forms: Sequence[Sequence[str]], backbone: Vocabulary, seed: int
) -> list[Example]:
    """Each form of a trace's reasoning, under a ceiling that it fits and that no longer form of it fits."""
    measured = [sorted((backbone.count(text), text) for text in own if text) for own in forms]
    rungs = ladder(max((length for own in measured for length, _ in own), default=0))
    examples = []
    for trace, own in zip(traces, measured, strict=True):
        # A right answer with no reasoning is the shortest form of all.
        fullest = {rung: text for length, text in own or [(0, "")] for rung in rungs if length <= rung}
        for number, text in enumerate(dict.fromkeys(fullest.values())):
            fitting = [rung for rung in fullest if fullest[rung] == text]
            rung = fitting[int(draw(seed, trace.id, number) * len(fitting))]
            examples.append(example(trace, task.with_ceiling(trace.question, rung), text))
    return examples


def taught(examples: Sequence[Example]) -> Calibration:
    """The ceilings that these samples ask for. A budget is rounded down to one of them."""
    rungs = {int("".join(filter(str.isdigit, sample.prompt.tag))) for sample in examples}
    return Calibration("ceiling", [(rung, rung) for rung in sorted(rungs)])
