"""The traces that Logic-Preserving Distillation starts from (Appendix C)."""

from collections.abc import Sequence

from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import graded, plain, report_yield, usable
from ctrlcot.store.records import Trace
from ctrlcot.task import Problem


def teacher_traces(backbone: Generator, shuffled: Sequence[Problem], wanted: int, cap: int) -> list[Trace]:
    """A random sample of `wanted` correct traces, or all there are. It stops once it has enough."""
    traces: list[Trace] = []
    while len(usable(traces)) < wanted and len(traces) < len(shuffled):
        traces += graded(plain(backbone, "Teacher traces", shuffled[len(traces) :][: 2 * wanted], cap))
    remedy = "raise lpd.cap or lpd.dataset.train_size, or use a stronger lpd.backbone"
    report_yield("The teacher traces' answer filter", traces, remedy)
    return usable(traces)[:wanted]
