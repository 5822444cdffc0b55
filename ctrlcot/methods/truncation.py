"""Truncation (§4.1): Original's outputs, cut short."""

from dataclasses import replace

from ctrlcot.config import STRENGTHS
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import measured
from ctrlcot.model.chat import Chat
from ctrlcot.store.records import Trace


def truncation_limit(cap: int, strength: str) -> int:
    return round(cap * STRENGTHS[strength])


def truncate(trace: Trace, method: str, strength: str, cap: int, backbone: Chat) -> Trace:
    """The output as it would be under the cap times the strength's ratio. Nothing is generated."""
    limit = truncation_limit(cap, strength)
    trace = replace(trace, method=method, variant=strength)
    if trace.total_tokens < limit:
        return trace
    return measured(replace(trace, stop="cap"), backbone, backbone.reply_ids(trace.thinking, trace.output)[:limit])


def answer(lab: Lab, model: Generator) -> list[Trace]:
    cap, original = lab.params.cap, lab.original()
    return [truncate(t, "Truncation", name, cap, lab.vocabulary) for name in lab.params.strengths for t in original]
