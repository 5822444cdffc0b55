"""Variants of a run: some of its stages again, with one thing changed, on top of its other outputs."""

from dataclasses import dataclass, field
from typing import Any

from ctrlcot.core.config import Run, Switches

EVALUATIONS = ["baselines", "eval_tokenskip", "eval_bcr", "eval_bfr"]
_REASONER = ["pool", "train_bcr", "eval_bcr"]
_GENERATOR = ["train_mcg", "dag"]
_TOKENSKIP = ["tokenskip_data", "train_tokenskip"]
_BFR = ["bfr_data", "train_bfr", "eval_bfr"]


@dataclass(frozen=True)
class Variant:
    steps: list[str]
    changes: dict[str, Any] = field(default_factory=dict)
    without: str | None = None
    test: str = "test"
    switches: Switches = field(default_factory=Switches)
    as_many_as_bcr: bool = False
    scripts: dict[str, str] = field(default_factory=dict)  # for steps that another script stands in for
    row: str | None = None  # its name in the tables


_CONTROLS = {
    "hra-alone": Variant(_REASONER, without="pruning", row="HRA alone"),
    "reference-sft": Variant(_BFR, scripts={"bfr_data": "reference_data"}, row="SFT on references"),
    "tokenskip-matched": Variant(
        [*_TOKENSKIP, "eval_tokenskip"],
        {"tokenskip_scaled_cap": False},
        as_many_as_bcr=True,
        row="TokenSkip, BCR's samples",
    ),
    "original-limited": Variant(["baselines"], scripts={"baselines": "original_limited"}, row="Original, hard limit"),
    "chain-of-draft": Variant(["baselines"], scripts={"baselines": "chain_of_draft"}),
}


def variants(group: str, run: Run) -> dict[str, Variant]:
    """The variants that one stage of `dvc.yaml` runs, by name."""
    if group == "plus":
        steps = ["hra", "prune", *_GENERATOR, *_REASONER]
        scripts = {"pool": "pool_plus", "eval_bcr": "eval_plus"}
        return {group: Variant(steps, switches=run.plus, scripts=scripts)} if run.plus else {}
    if group == "controls":
        return {name: _CONTROLS[name] for name in run.controls}
    if group == "ablations":
        return {
            f"no-{part}": Variant(["prune", *(_GENERATOR if part != "dag" else []), *_REASONER], without=part)
            for part in run.ablations
        }
    if group == "min_ratios":
        tenths = [tenth / 10 for tenth in range(1, 10) if tenth / 10 < min(run.ratios)]
        return {
            f"min-{least}": Variant(
                ["prune", *_GENERATOR, *_REASONER],
                {"ratios": sorted({least, *(ratio for ratio in [*tenths, *run.ratios] if ratio > least)})},
            )
            for least in run.min_ratios
        }
    if group == "seeds":
        steps = [*_GENERATOR, *_REASONER, *_BFR, *_TOKENSKIP, "eval_tokenskip"]
        return {f"seed-{seed}": Variant(steps, {"seed": seed}) for seed in run.more_seeds}
    if group == "transfer":
        return {name: Variant(EVALUATIONS, test=f"others/{name}") for name in run.dataset.other_tests}
    sweep = run.mild if group == "mild" else run.strong
    steps = ["baselines", *(_TOKENSKIP if sweep.tokenskip_ratios else []), "eval_tokenskip", "eval_bcr"]
    return {group: Variant(steps, sweep.model_dump(exclude_none=True))} if sweep.strengths else {}
