"""The backbone's plain traces: on the training set for TokenSkip, and on the validation slice."""

from ctrlcot.method.baselines import plain
from ctrlcot.method.traces import graded, report_yield
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, train = stage.params.cap, stage.problems("a") + stage.problems("b")
    traces = graded(plain(generator(stage, cap), "Original", train + stage.problems("validation"), cap))
    remedy = "TokenSkip has nothing to learn from, so raise cap or dataset.train_size, or use a stronger backbone"
    report_yield("The answer filter on the backbone's own traces", traces[: len(train)], remedy)
    stage.save("traces.jsonl", traces[: len(train)])
    stage.save("validation.jsonl", traces[len(train) :])
