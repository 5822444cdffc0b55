"""The chosen ctrlcot-plus: its export, and that export's test rows. Usage: final.py [BUDGET...]"""

import shutil
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import study
import trials

from ctrlcot.commands.export import Export
from ctrlcot.engines.generator import Generator
from ctrlcot.methods import plus
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job
from ctrlcot.report.table import Table
from ctrlcot.store.files import atomic, read_json
from ctrlcot.store.project import EXPORT_NOTE
from ctrlcot.store.records import NO_STRENGTH, PLUS, Trace
from ctrlcot.task import Problem

ADAPTER = study.HERE / "adapter"
BUDGETS = (256, 192, 128, 48)  # The goal is judged on the first. All were fixed before any test row was run.


def export() -> None:
    """In bfloat16 and with no tokenizer, which makes it small enough to keep in git."""
    from safetensors.torch import load_file, save_file

    chat, trained = study.chat(trials.SHORT_ANSWER), trials.two_forms().setup.adapter
    assert trained
    results = Table("Measured results", [], ["Its figures on GSM8K are in ../outputs/table.md."])
    with TemporaryDirectory() as scratch, atomic(ADAPTER) as draft:
        weights = shutil.copytree(trained, Path(scratch, "adapter")) / "adapter_model.safetensors"
        save_file({name: tensor.bfloat16() for name, tensor in load_file(weights).items()}, weights, {"format": "pt"})
        forms = plus.forms(trials.pool(), chat)
        exported = Export(chat, weights.parent, "float32", results, True, forms, cap=study.RUN.cap)
        exported.write(draft, merge=False, with_tokenizer=False)


@cache
def _model() -> Generator:
    return study.model(ADAPTER, trials.SHORT_ANSWER)


def answer(budget: int, problems: list[Problem]) -> list[Trace]:
    forms = Calibration.read(read_json(ADAPTER / EXPORT_NOTE)["calibration"])
    jobs = [Job(p, NO_STRENGTH, forms.prompt(p.question, budget), study.RUN.cap, budget) for p in problems]
    return write_within(_model(), PLUS, jobs, [budget] * len(jobs))


if __name__ == "__main__":
    if set(sys.argv[1:]) - set(map(str, BUDGETS)):
        raise SystemExit(f"the study's budgets are {BUDGETS}")
    if not ADAPTER.exists():
        export()
    for budget in map(int, sys.argv[1:] or BUDGETS):
        study.stored(study.name_of(PLUS, budget), "test", partial(answer, budget))
