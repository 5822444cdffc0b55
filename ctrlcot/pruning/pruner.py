"""The pruner P of Eq. 5: score each trace once, then cut it at every ratio."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ctrlcot.console import progress
from ctrlcot.model import hardware
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.pruning import words
from ctrlcot.pruning.formulas import cut_whole
from ctrlcot.pruning.select import cut
from ctrlcot.store.cache import Cache, remembered
from ctrlcot.store.digest import computed_by

STOCK = "microsoft/llmlingua-2-xlm-roberta-large-meetingbank"
CODE = ["pruning/classifier.py", "pruning/words.py", "model/linear.py"]
LIBRARIES = ["torch", "transformers", *words.LIBRARIES]


class Pruner:
    def __init__(self, model: Model, cache: Cache | None = None, formula_safe: bool = False) -> None:
        self.model, self.cache, self._cut = model, cache, cut_whole if formula_safe else cut

    def score(self, texts: Sequence[str]) -> list[list[float]]:
        """The keep-probability of each word of each text."""
        journal = None
        if self.cache:
            identity = {"weights": self.model.fingerprint, "device": hardware.device()}
            journal = self.cache.journal("scores", identity | computed_by(CODE, LIBRARIES))
        return remembered(journal, list(texts), self._score)

    def prune(self, texts: Sequence[str], ratios: Sequence[float], backbone: Vocabulary) -> list[list[str]]:
        """Each text at each ratio, which is the share of the backbone's tokens that is kept."""
        scored = zip(texts, self.score(texts), strict=True)
        return [self._cut(text, scores, ratios, backbone.count) for text, scores in scored]

    @cached_property
    def _classifier(self) -> Any:
        from ctrlcot.pruning.classifier import Classifier

        return Classifier(self.model)

    def _score(self, texts: list[str]) -> Iterator[tuple[int, list[float]]]:
        if self.cache:
            self.cache.before_computing(self)
        results = self._classifier.score(texts)
        with progress("Scoring", len(texts), "trace") as bar:
            for result in results:
                bar.update()
                yield result
