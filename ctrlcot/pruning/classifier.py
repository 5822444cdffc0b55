"""LLMLingua-2's token classifier (Eqs. 15 and 16), on traces of any length."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from ctrlcot.console import UserError
from ctrlcot.model import stack
from ctrlcot.model.cuda import usable_device
from ctrlcot.model.linear import accelerate
from ctrlcot.model.models import Model
from ctrlcot.pruning.words import spans

WINDOW = 512
NO_WORD = -1
_BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}


class Window(NamedTuple):
    ids: list[int]
    words: list[int]  # the word that each token starts in, or NO_WORD
    reach: list[int]  # the last word that it covers: one token can hold several, as `),` does


class Classifier:
    def __init__(self, model: Model) -> None:
        if not any("ForTokenClassification" in name for name in model.config.get("architectures", [])):
            raise UserError(f"`{model.name}` is not a token classifier; give an LLMLingua-2 model as the pruner")
        stack.hide_short_bars()
        self.tokenizer = AutoTokenizer.from_pretrained(model.weights, trust_remote_code=False)
        self.network = AutoModelForTokenClassification.from_pretrained(
            model.weights, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        ).to(usable_device())
        accelerate(self.network)

    def windows(self, text: str) -> list[Window]:
        """Windows of about equal size, which end at a sentence or line where one is near."""
        encoded = self.tokenizer(
            text,
            add_special_tokens=False,
            return_offsets_mapping=True,
            split_special_tokens=True,
            verbose=False,
        )
        ids, offsets = encoded["input_ids"], encoded["offset_mapping"]
        starts = [start for start, _ in spans(text)]
        # SentencePiece counts the space before a word as part of its first token.
        visible = [(end - len(text[start:end].lstrip()), end) for start, end in offsets]
        firsts = [bisect_right(starts, start) - 1 if start < end else NO_WORD for start, end in visible]
        lasts = [bisect_right(starts, end - 1) - 1 if start < end else NO_WORD for start, end in visible]
        room, found, start = WINDOW - 2, [], 0
        while start < len(ids):
            left = len(ids) - start
            parts = math.ceil(left / room)
            end = start + math.ceil(left / parts)
            if parts > 1:
                allowed = range(max(len(ids) - (parts - 1) * room, start + room // 4), start + room + 1)
                breaks = [at for at in allowed if _ends_sentence(text, offsets[at - 1][1])]
                end = min(breaks, key=lambda at: abs(at - end), default=end)
            found.append(
                Window(
                    [self.tokenizer.cls_token_id, *ids[start:end], self.tokenizer.sep_token_id],
                    [NO_WORD, *firsts[start:end], NO_WORD],
                    [NO_WORD, *lasts[start:end], NO_WORD],
                )
            )
            start = end
        return found

    def logits(self, windows: Sequence[Window]) -> torch.Tensor:
        batch = self.tokenizer.pad({"input_ids": [w.ids for w in windows]}, padding_side="right", return_tensors="pt")
        return self.network(**batch.to(self.network.device)).logits

    @torch.inference_mode()
    def score(self, texts: Sequence[str]) -> Iterator[tuple[int, list[float]]]:
        """Yield each text's index, and the mean keep-probability of each of its words' tokens."""
        self.network.eval()
        windows = [self.windows(text) for text in texts]
        queue = sorted(
            ((index, window) for index, own in enumerate(windows) for window in own),
            key=lambda job: len(job[1].ids),
        )
        totals = [np.zeros((2, len(spans(text)))) for text in texts]
        left = [len(own) for own in windows]
        yield from ((index, totals[index][0].tolist()) for index, count in enumerate(left) if not count)
        while queue:
            size = max(1, _BATCH_TOKENS[self.network.device.type] // len(queue[-1][1].ids))
            batch = [queue.pop() for _ in range(min(size, len(queue)))]
            keep = self.logits([window for _, window in batch]).softmax(-1)[..., 1].tolist()
            for (index, window), probabilities in zip(batch, keep, strict=True):
                sums, counts = totals[index]
                for first, last, probability in zip(window.words, window.reach, probabilities, strict=False):
                    if first != NO_WORD:
                        sums[first : last + 1] += probability
                        counts[first : last + 1] += 1
                left[index] -= 1
                if not left[index]:
                    # Rounded, so that the last bits, which vary with the batch, seldom change a ranking.
                    yield index, (sums / np.maximum(counts, 1)).round(4).tolist()


def _ends_sentence(text: str, at: int) -> bool:
    return text[at : at + 1] == "\n" or text[at - 1 : at + 1] == ". "
