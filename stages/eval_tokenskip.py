"""Run TokenSkip on the test set."""

from ctrlcot.core import prompts
from ctrlcot.method.baselines import at_strengths, truncate
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, strengths = stage.params.cap, stage.params.strengths
    adapted = generator(stage, cap, "train_tokenskip")
    traces = at_strengths(adapted, "TokenSkip", prompts.tokenskip, stage.problems("test"), strengths, cap)
    if stage.params.tokenskip_scaled_cap:
        # On MATH, TokenSkip's own code lowers the cap in proportion to the ratio.
        traces += [truncate(trace, "TokenSkip (scaled cap)", trace.variant, cap, adapted.chat) for trace in traces]
    stage.save("traces.jsonl", traces)
