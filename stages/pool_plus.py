"""ctrlcot-plus's pool: D_B's correct traces, with what its switches take out, add and rewrite."""

from ctrlcot.core.chat import Vocabulary
from ctrlcot.method.bcr import distinct, pool
from ctrlcot.method.countdown import counted_down
from ctrlcot.method.traces import sound, usable
from ctrlcot.method.working import workings
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    switches, backbone = stage.variant.switches, Vocabulary(stage.model())
    correct = usable(stage.traces("hra") + stage.traces("dag"))
    correct = sound(correct) if switches.check_steps else correct
    traces = usable(correct, stage.problems("b")) + (workings(correct, backbone) if switches.working else [])
    examples = [counted_down(trace) for trace in distinct(traces)] if switches.countdown else pool(traces, backbone)
    stage.save("examples.jsonl", examples)
