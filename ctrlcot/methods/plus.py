"""ctrlcot-plus: the paper's steps with our switches, and budgets that hold. See docs/plus.md."""

import re
from collections.abc import Sequence
from dataclasses import asdict

from ctrlcot import task
from ctrlcot.config import Switches
from ctrlcot.console import say
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.grader import grade
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job, example, sound, usable, write
from ctrlcot.methods.paper import bcr, dag, hra
from ctrlcot.model.chat import Vocabulary
from ctrlcot.pruning.units import whole_lines
from ctrlcot.store.project import CALIBRATION
from ctrlcot.store.records import PLUS, PLUS_UNLIMITED, Example, Trace


def counted_down(trace: Trace) -> Example:
    """A sample that asks for as many lines as the trace has, and starts each with the number left.

    To follow a budget in tokens, a reasoner must learn to sense its own length, which takes many samples. To follow
    a countdown, it only has to copy a number from the prompt, take one off at each line, and answer at zero.
    """
    lines = whole_lines(trace.reasoning)
    marked = [f"[{len(lines) - done}] {line}" for done, line in enumerate(lines)]
    return example(trace, task.with_lines(trace.question, len(lines)), "\n".join([*marked, "[0]"]))


def trained_range(examples: Sequence[Example]) -> list[int]:
    """Numbers of lines that double from one up to the most that these samples ask for."""
    most = max(int(number) for sample in examples for number in re.findall(r"\d+", sample.prompt.tag))
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def _equations(trace: Trace) -> list[str]:
    lines = whole_lines(trace.reasoning)
    return list(dict.fromkeys(line for line in lines if re.search(r"\d", line.partition("=")[2])))


def workings(traces: Sequence[Trace], backbone: Vocabulary) -> list[Trace]:
    """Each trace's equations alone, as far as the last one that gives the answer.

    A trace in which no equation gives the answer has none: it may only be stating what it was shown.
    """
    equations = [_equations(trace) for trace in traces]
    golds = [trace.gold for trace, lines in zip(traces, equations, strict=True) for _ in lines]
    verdicts = iter(grade(golds, [line for lines in equations for line in lines]))
    found = []
    for trace, lines in zip(traces, equations, strict=True):
        # Not the first: a step on the way often has the answer's value by chance.
        if reached := [number for number, _ in enumerate(lines, 1) if next(verdicts).correct]:
            text = "\n".join(lines[: reached[-1]])
            found.append(trace.cut_to(text, backbone.count(text), method="Working"))
    say(f"In {len(found)} of {len(traces)} traces, an equation gives the answer")
    return found


def pooled(lab: Lab, traces: Sequence[Trace], switches: Switches) -> list[Example]:
    """D_B's correct traces, with what the switches take out, add and rewrite."""
    correct = sound(usable(traces)) if switches.check_steps else usable(traces)
    kept = usable(correct, lab.problems("b")) + (workings(correct, lab.vocabulary) if switches.working else [])
    return (
        [counted_down(trace) for trace in bcr.distinct(kept)] if switches.countdown else bcr.pool(kept, lab.vocabulary)
    )


def examples(lab: Lab) -> list[Example]:
    switches, cap, d_a = lab.params.plus or Switches(), lab.params.hra_cap, lab.problems("a")
    tiers = hra.abstract(lab.backbone(cap), d_a, lab.problems("b"), cap, switches, lab.params.seed)
    seeds = dag.seeds(hra.shortest_tier(tiers), d_a)
    seeds = sound(seeds) if switches.check_steps else seeds
    pruned = dag.prune_seeds(lab, seeds, lab.params.ratios, formula_safe=switches.formula_safe)
    return pooled(lab, tiers + dag.align(lab, lab.train(dag.examples(pruned))), switches)


def answer(lab: Lab, model: Generator) -> list[Trace]:
    """Each requested length, with calibration alone and under the hard limit."""
    cap, validation, lengths = lab.params.cap, lab.problems("validation"), lab.lengths(lab.params.lengths)
    if lab.params.plus and lab.params.plus.countdown:
        calibration = Calibration("lines").measured(model, validation, trained_range(lab.examples()), cap)
    else:
        calibration = Calibration().measured(model, validation, lab.params.bfr_budgets, cap)
    calibration = calibration.refined(model, validation, lengths.values(), cap)
    calibration.report(lengths)
    lab.note(CALIBRATION, asdict(calibration))
    jobs = [
        Job(problem, name, calibration.prompt(problem.question, length), cap, length)
        for name, length in lengths.items()
        for problem in lab.problems("test")
    ]
    return write(model, PLUS_UNLIMITED, jobs) + write_within(model, PLUS, jobs, [lengths[job.variant] for job in jobs])
