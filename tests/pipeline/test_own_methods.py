"""A user's method, as docs/adding-a-method.md shows it."""

import re

import pytest

from tests.conftest import ROOT, read_jsonl

SHORTEST, PREFER_SHORT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/adding-a-method.md").read_text(), re.DOTALL)


def test_a_trained_method_is_one_file_and_gets_its_row_in_table_1(finished, table1):
    (finished / "methods/shortest.py").write_text(SHORTEST)
    (finished / "methods/prefer_short.py").write_text(PREFER_SHORT)
    finished.edit("experiment.methods", trained=["tokenskip", "plus", "shortest", "prefer-short"])
    ran = finished.make("table1")
    assert {"examples@mine-shortest", "train@mine-shortest", "evaluate@mine-shortest"} < ran and "hra@mine" not in ran
    scores = finished.json("metrics/table1.json")["mine"]
    assert scores.pop("Shortest of four")["-"]["problems"] == scores.pop("Prefers short")["-"]["problems"] == 9
    assert scores == table1.json("metrics/table1.json")["mine"]
    assert "| Shortest of four " in (finished / "metrics/table1.md").read_text()
    assert finished.work("train", "mine/shortest")["training_tokens"] > 0
    assert finished.work("train", "mine/tokenskip")["tokens_trained"] == 0
    assert finished.work("examples", "mine/prefer-short")["training_tokens"] > 0
    assert all(
        pair["rejected"] for pair in read_jsonl(finished / "artifacts/examples/mine/prefer-short/examples.jsonl")
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('lab.problems("b")', 'lab.problems("test")', "`examples` reads artifacts/data/mine/test.jsonl; add that"),
        ("range(4)", "range(len(lab.params.ratios))", "`examples` reads experiment.runs.mine.ratios; add that"),
        ("Shortest of four", "Original", "the row `Original` at `-` must have one output for each test problem"),
        ("def examples", "def samples", "belongs under methods.prompted"),
        ("def answer", "def answer answer", "methods/shortest.py, line 12: "),
    ],
)
def test_a_faulty_method_gives_the_cause(finished, old, new, message):
    (finished / "methods/shortest.py").write_text(SHORTEST.replace(old, new))
    finished.edit("experiment.methods", prompted=[], trained=["shortest"])
    output = finished.run("make", "table1", fails=True)
    assert message in output and "Traceback" not in output
