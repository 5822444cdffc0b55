"""TokenSkip (Xia et al., 2025): training on the backbone's own traces, compressed by stock LLMLingua-2."""

from itertools import cycle, islice

from ctrlcot import task
from ctrlcot.console import report_filter
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import at_strengths, example, report_yield, usable
from ctrlcot.methods.truncation import truncate
from ctrlcot.store.digest import draw
from ctrlcot.store.records import Example, Trace


def examples(lab: Lab, count: int | None = None) -> list[Example]:
    """Each of the backbone's own correct traces that is short enough, at one random ratio.

    For a control with `count` samples, the traces come round again, each time at their next ratio.
    """
    traces, ratios, seed = lab.traces("own_traces"), lab.params.tokenskip_ratios, lab.params.seed
    remedy = "raise cap or dataset.train_size, or use a stronger backbone"
    report_yield("The answer filter on the backbone's own traces", traces, remedy)
    correct, longest = usable(traces), lab.params.tokenskip_longest
    own = [trace for trace in correct if not longest or trace.tokens <= longest]
    report_filter("TokenSkip's length filter", len(own), len(correct), "raise tokenskip_longest, or set it to null")
    chosen = [
        (trace, sorted(ratios)[(int(draw(seed, trace.question) * len(ratios)) + number // len(own)) % len(ratios)])
        for number, trace in enumerate(islice(cycle(own), count or len(own)))
    ]
    texts = lab.llmlingua([(trace.reasoning, ratio) for trace, ratio in chosen])
    return [
        example(trace, task.tokenskip(trace.question, ratio), text)
        for (trace, ratio), text in zip(chosen, texts, strict=True)
    ]


def answer(lab: Lab, model: Generator) -> list[Trace]:
    cap = lab.params.cap
    traces = at_strengths(model, "TokenSkip", task.tokenskip, lab.problems("test"), lab.params.strengths, cap)
    if lab.params.tokenskip_scaled_cap:
        # On MATH, TokenSkip's own code lowers the cap in proportion to the ratio.
        traces += [truncate(trace, "TokenSkip (scaled cap)", trace.variant, cap, lab.vocabulary) for trace in traces]
    return traces
