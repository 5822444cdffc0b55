"""The GPU rows at toy size on the CPU. They check that both sides compute the same, and time nothing."""

import pytest
import transformers
from click.testing import CliRunner

from benchmarks import generate, inputs, paired, train
from benchmarks.measure import row
from benchmarks.peers import Work
from ctrlcot.console import UserError
from ctrlcot.engines.base import Setup
from ctrlcot.store.records import Trace, save

TOY = inputs.QWEN_7B | {
    "vocab_size": 512, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1, "dtype": "float32",
}  # fmt: skip


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    monkeypatch.setenv("CTRLCOT_CACHE_DIR", str(tmp_path))
    for module in (generate, inputs, train):
        monkeypatch.setattr(module, "isolated", lambda function, *arguments: (function(*arguments), 0))


@pytest.mark.skipif(not hasattr(transformers, "ContinuousBatchingConfig"), reason="the peers are the newest releases")
def test_every_generator_writes_the_same_tokens(monkeypatch):
    monkeypatch.setitem(generate._CONTINUOUS, "cuda", {"max_batch_tokens": 64, "num_blocks": 64})
    rows = generate.on_gpu("stock", 3, TOY, 0.05) | generate.on_gpu("continuous", 40, TOY, 0.05)
    assert [(own["peer_name"], own["outputs"], own["same_outputs"]) for own in rows.values()] == [
        ("generate, batch 32", 3, 1), ("generate_batch", 40, 1),
    ]  # fmt: skip


def test_our_paper_recipe_reaches_the_stock_trainers_loss():
    rows = train.on_gpu(TOY, 24, 0.1)
    assert {"train_gpu", "train_gpu_paper"} < set(rows)
    paper = rows["train_gpu_paper_against_paper"]
    assert paper["loss"] == pytest.approx(paper["peer_loss"], abs=1e-3)


def test_sides_that_disagree_give_no_figure():
    assert row(100, "tokens", 2, 5) == {"ours": 50, "peer": 20, "ratio": 2.5, "unit": "tokens/s", "tokens": 100}
    with pytest.raises(UserError, match="cannot be compared"):
        generate._against(Work(Setup(None, None, "float32", None), []), ([[1], [2]], 1), ([[1], [3]], 1), "")


def test_rows_are_paired_by_problem_and_not_by_order(tmp_path):
    def graded(variant, verdicts):
        file = tmp_path / variant / "traces.jsonl"
        save(file, [Trace(id, "", "", None, "M", "High", "", 1, 1, "end", correct=ok) for id, ok in verdicts], Trace)
        return str(file)

    verdicts = [("a", True), ("b", False), ("c", False)]
    one, two, other = graded("one", verdicts), graded("two", verdicts[::-1]), graded("other", verdicts[1:])
    assert "one M High,two M High,0.0,0.0,0.0" in CliRunner().invoke(paired.main, [one, two]).output
    assert "not all of the same problems" in CliRunner().invoke(paired.main, [one, other]).output
