"""A run's methods again with one thing changed, and the controls. The cache makes the steps in common free."""

from collections.abc import Callable
from functools import cache, partial

from ctrlcot.config import Sweep
from ctrlcot.console import NoSamples
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import graded
from ctrlcot.methods.paper import bcr, bfr
from ctrlcot.methods.paper.ablations import examples
from ctrlcot.store.files import read_json
from ctrlcot.store.records import Trace
from stages.harness.stage import Stage
from stages.lab import Lab, method

Rows = dict[str, Callable[[], list[Trace]]]


def _save(stage: Stage, rows: Rows) -> None:
    stage.save_rows({name: partial(lambda own: graded(own()), own) for name, own in rows.items()})


def _afresh(lab: Lab, name: str, keep: bool = False) -> list[Trace]:
    """A method from start to end."""
    own = method(name)
    if not hasattr(own, "examples"):
        return own.answer(lab, lab.backbone())
    model = lab.trained_as(name, own.examples(lab))
    if keep:
        lab.save_adapter(model)
    return own.answer(lab, model)


def _as_trained(lab: Lab, name: str) -> list[Trace]:
    """A method with the adapter that it has in Table 1."""
    own = method(name)
    if reason := read_json(lab.stage.input("answer", f"{name}/missing.json")).get(name):
        raise NoSamples(reason)
    return own.answer(lab, lab.as_in_table1(name) if hasattr(own, "examples") else lab.backbone())


def _table1(lab: Lab) -> Rows:
    methods = lab.stage.experiment.methods
    rows: Rows = {"original": lab.original}
    rows |= {name: partial(_as_trained, lab, name) for name in methods.prompted + methods.trained}
    rows["CtrlCoT"] = lambda: bcr.answer(lab, lab.adapted("train_bcr"))
    return rows


def ablations(stage: Stage) -> None:
    lab = Lab(stage)
    _save(stage, {f"w/o {stage.each.upper()}": lambda: bcr.answer(lab, lab.train(examples(lab, stage.each)))})


def min_ratios(stage: Stage) -> None:
    """Figure 5a. Below the run's own least ratio, the set goes on in tenths."""
    least, ratios = float(stage.each), stage.params.ratios
    tenths = [tenth / 10 for tenth in range(1, 10) if tenth / 10 < min(ratios)]
    lab = Lab(stage, ratios=sorted({least, *(ratio for ratio in [*tenths, *ratios] if ratio > least)}))
    _save(stage, {f"Least ratio {least}": lambda: bcr.answer(lab, lab.train(examples(lab)))})


def seeds(stage: Stage) -> None:
    lab = Lab(stage, seed=int(stage.each))
    reasoner: Callable[[], Generator] = cache(lambda: lab.train(examples(lab)))
    rows: Rows = {name: partial(_afresh, lab, name) for name in stage.experiment.methods.trained}
    rows["CtrlCoT"] = lambda: bcr.answer(lab, reasoner())
    rows["BFR"] = lambda: bfr.answer(lab, lab.train(bfr.examples(lab, reasoner())))
    _save(stage, rows)


def _sweep(stage: Stage, sweep: Sweep) -> None:
    """Tables 7 and 8, which have no LC-Prompt. TokenSkip is trained again if it needs other ratios."""
    lab = Lab(stage, **sweep.model_dump(exclude_none=True))
    rows = _table1(lab)
    rows.pop("lc-prompt", None)
    if sweep.tokenskip_ratios and "tokenskip" in rows:
        rows["tokenskip"] = partial(_afresh, lab, "tokenskip")
    _save(stage, rows)


def mild(stage: Stage) -> None:
    _sweep(stage, stage.params.mild)


def strong(stage: Stage) -> None:
    _sweep(stage, stage.params.strong)


def transfer(stage: Stage) -> None:
    lab = Lab(stage, f"others/{stage.each}")
    _save(stage, _table1(lab) | {"BFR": lambda: bfr.answer(lab, lab.adapted("train_bfr"))})


def controls(stage: Stage) -> None:
    _save(stage, {stage.each: partial(_afresh, Lab(stage), stage.each, keep=True)})
