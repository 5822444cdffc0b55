"""Have the LPD backbone write correct traces for the teacher to compress."""

from ctrlcot.method.lpd import teacher_traces
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    lpd = stage.lpd
    problems = stage.problems("a") + stage.problems("b")
    stage.save("traces.jsonl", teacher_traces(generator(stage, lpd.cap), problems, lpd.samples, lpd.cap))
