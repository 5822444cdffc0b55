"""The figures that the paper reports, and their known misprints."""

import csv
import re
from functools import cache
from importlib.resources import files

from ctrlcot.config import Run
from ctrlcot.store.records import NO_STRENGTH

Setting = tuple[str, str]  # backbone and data set, as the paper names them

GRADER_NOTE = (
    "Paper columns are as reported. The paper grades with DeepSeekMath's script, which rejects some right answers: "
    "on one public Qwen2.5-7B run of MATH-500, that script gives 71.4% and our grader 73.0%."
)


@cache
def _rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files("ctrlcot.report").joinpath(name).read_text(encoding="utf-8").splitlines()))


def setting(run: Run) -> Setting | None:
    """The paper's setting that this run reproduces. A slice of a data set reproduces none."""
    backbone = re.search(r"(Qwen2\.5-(?:3|7|14)B|Llama-3\.1-8B)-Instruct/?$", run.backbone.model)
    data = run.dataset
    whole = not any([data.train_size, data.test_size, data.train.rows, data.test and data.test.rows])
    known = run.dataset.name in ("gsm8k", "math500")
    return (backbone[1], run.dataset.name) if backbone and whole and known else None


def reported(table: int) -> dict[tuple[Setting, str, str], dict[str, str]]:
    """The cells of Table 1, 2, 7 or 8, by setting, method and strength."""
    return {
        ((row["backbone"], row["dataset"]), row["method"], row["strength"] or NO_STRENGTH): row
        for row in _rows("reported.csv")
        if row["table"] == str(table)
    }


def reported_training(at: Setting | None) -> dict[str, str]:
    """The tier lengths of Tables 3 and 4, and the samples and time of Table 6."""
    return next((row for row in _rows("reported_training.csv") if (row["backbone"], row["dataset"]) == at), {})


def misprint(row: dict[str, str]) -> str | None:
    efficiency = 100 * float(row["accuracy"]) / float(row["tokens"])
    if abs(efficiency - float(row["te"])) > 0.1:
        return f"TE is printed as {row['te']}; Eq. 14 gives {efficiency:.2f}"
    at = (row["backbone"], row["dataset"])
    if row["method"] == "CtrlCoT" and row["table"] in ("7", "8"):
        for (setting, _, strength), other in reported(1).items():
            if (setting, other["accuracy"], other["tokens"]) == (at, row["accuracy"], row["tokens"]):
                return f"repeats Table 1's {strength} row"
        if row["table"] == "7" and at == ("Qwen2.5-14B", "gsm8k"):
            return "Table 10 gives this budget to a Table 1 row as well"
    return None
