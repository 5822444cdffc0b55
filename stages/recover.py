"""Have the backbone expand the reasoner's most compressed outputs (Appendix D)."""

from ctrlcot.method.recovery import recover
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, traces = stage.params.hra_cap, stage.traces("eval_bcr")
    strength = traces[0].variant  # They are listed from the strongest.
    chosen = [trace for trace in traces if trace.variant == strength and trace.stop == "end"]
    questions, compressed = [trace.question for trace in chosen], [trace.output for trace in chosen]
    stage.save("traces.jsonl", recover(generator(stage, cap), questions, compressed, cap, strength))
