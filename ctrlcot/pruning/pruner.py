"""The pruner P of Eq. 5: score each trace once, then cut it at every ratio."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ctrlcot.core import hardware
from ctrlcot.core.cache import Cache, remembered
from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.console import progress
from ctrlcot.core.digest import computed_by
from ctrlcot.core.models import Model
from ctrlcot.pruning.formulas import cut_whole
from ctrlcot.pruning.select import cut

STOCK = "microsoft/llmlingua-2-xlm-roberta-large-meetingbank"
CODE = ["pruning/classifier.py", "pruning/words.py", "core/linear.py"]


class Pruner:
    def __init__(self, model: Model, cache: Cache | None = None, formula_safe: bool = False) -> None:
        self.model, self.cache, self._cut = model, cache, cut_whole if formula_safe else cut

    def score(self, texts: Sequence[str]) -> list[list[float]]:
        """The keep-probability of each word of each text."""
        folder = None
        if self.cache:
            identity = {"weights": self.model.fingerprint, "device": hardware.device()}
            folder = self.cache.entry("scores", identity | computed_by(CODE, ["torch", "transformers"]))
        return remembered(folder, list(texts), self._score)

    def prune(self, texts: Sequence[str], ratios: Sequence[float], backbone: Vocabulary) -> list[list[str]]:
        """Each text at each ratio, which is the share of the backbone's tokens that is kept."""
        scored = zip(texts, self.score(texts), strict=True)
        return [self._cut(text, scores, ratios, backbone.count) for text, scores in scored]

    @cached_property
    def _classifier(self) -> Any:
        from ctrlcot.pruning.classifier import Classifier

        return Classifier(self.model)

    def _score(self, texts: list[str]) -> Iterator[tuple[int, list[float]]]:
        results = self._classifier.score(texts)
        with progress("Scoring", len(texts), "trace") as bar:
            for result in results:
                bar.update()
                yield result
