"""The pruner against `llmlingua`, called once for each ratio."""

from collections import Counter
from typing import Any

from benchmarks import inputs
from benchmarks.measure import Rows, agreeing, row, timed
from ctrlcot import Pruner
from ctrlcot.config import LlmLingua
from ctrlcot.model.chat import Vocabulary
from ctrlcot.pruning.stock import open_compressor
from ctrlcot.pruning.words import words


def _compare(pruner: Pruner, compressor: Any, texts: list[str]) -> dict[str, Any]:
    ours, our_time = timed(lambda: pruner.prune(texts, inputs.RATIOS))
    peer, peer_time = timed(
        lambda: [[compressor.compress_prompt(t, rate=r)["compressed_prompt"] for r in inputs.RATIOS] for t in texts]
    )
    # The two cut words and count tokens differently, so they keep nearly, not exactly, the same words.
    half = inputs.RATIOS.index(0.5)
    kept = [Counter((n, word) for n, own in enumerate(side) for word in words(own[half])) for side in (ours, peer)]
    same = agreeing((kept[0] & kept[1]).total() / min(own.total() for own in kept), 0.75, "the words kept at 0.5")
    return row(len(texts), "traces", our_time, peer_time, same_words=same)


def run() -> Rows:
    texts = [trace["output"] for trace in inputs.traces("math500_qwen2.5-7b")]
    pruner = Pruner(inputs.STOCK_BASE, inputs.SMOL, formula_safe=False)
    compressor = open_compressor(inputs.STOCK_BASE, Vocabulary(inputs.SMOL), LlmLingua())
    pruner.prune(texts[-1:], [0.5])
    compressor.compress_prompt(texts[-1])
    return {"prune_small": _compare(pruner, compressor, texts[:2]), "prune": _compare(pruner, compressor, texts[2:26])}
