"""`ctrlcot plan`'s counts of tokens."""

import pytest

from ctrlcot.commands.estimates import PLAIN, Measured, methods_work, papers_work
from ctrlcot.config import Experiment, read_yaml
from ctrlcot.task import TIERS
from tests.conftest import ROOT

RUN = Experiment(**read_yaml(ROOT / "experiments.yaml")["experiments"]["gsm8k-olmo"]).runs["gsm8k-olmo"]
KINDS = (PLAIN, *TIERS)
TRIAL = Measured(
    {"a": 200, "b": 200, "validation": 200, "test": 500}, 90,
    dict.fromkeys(KINDS, 200), dict.fromkeys(KINDS, 180), dict.fromkeys(KINDS, 0.8), 1, 1, 0, 0,
)  # fmt: skip


def test_every_method_that_table_1_can_list_is_counted():
    ours = {file.stem.replace("_", "-") for file in (ROOT / "ctrlcot/methods").glob("[!_]*.py")}
    controls = {"hra-alone", "tokenskip-matched"}  # They read CtrlCoT's stages, as only a control may.
    assert set(methods_work(RUN, TRIAL)) == ours - controls - {"original"}


def test_the_options_and_every_budget_are_counted():
    papers = RUN.model_copy(update={"options": {}, "budgets": {"High": 100}})
    sampled = [methods_work(run, TRIAL)["fs-bon"]["examples"].generated for run in (papers, RUN)]
    assert sampled[0] == pytest.approx(8 * sampled[1])
    assert papers_work(RUN, TRIAL)["eval_bcr"].generated > 2 * papers_work(papers, TRIAL)["eval_bcr"].generated
