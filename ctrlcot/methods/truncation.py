"""Truncation (§4.1): Original's outputs, cut short."""

from dataclasses import replace

from ctrlcot.config import STRENGTHS
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import measure
from ctrlcot.model.chat import Vocabulary
from ctrlcot.store.records import Trace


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


def answer(lab: Lab, model: Generator) -> list[Trace]:
    cap, original = lab.params.cap, lab.original()
    return [truncate(t, "Truncation", name, cap, lab.vocabulary) for name in lab.params.strengths for t in original]
