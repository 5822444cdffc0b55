"""Original, LC-Prompt and Truncation on the test set: the baselines that need no training."""

from ctrlcot.core import prompts
from ctrlcot.method.baselines import at_strengths, plain, truncate
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, strengths, test = stage.params.cap, stage.params.strengths, stage.problems("test")
    backbone = generator(stage, cap)
    original = plain(backbone, "Original", test, cap)
    # Tables 7 and 8, whose variants change the strengths, have no LC-Prompt.
    prompted_at = [] if "strengths" in stage.variant.changes else strengths
    prompted = at_strengths(backbone, "LC-Prompt", prompts.lc_prompt, test, prompted_at, cap)
    cut = [truncate(trace, "Truncation", name, cap, backbone.chat) for name in strengths for trace in original]
    stage.save("traces.jsonl", original + prompted + cut)
