"""Compression by the `llmlingua` library itself, as TokenSkip calls it."""

from collections.abc import Iterator, Sequence
from typing import Any
from unittest.mock import patch

from ctrlcot.config import LlmLingua
from ctrlcot.console import UserError, progress
from ctrlcot.model import hardware
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.pruning.words import THINK_TAG
from ctrlcot.store.cache import Cache, remembered
from ctrlcot.store.digest import computed_by

# llmlingua picks its word rules by finding one of these names in the model's path.
_RULES = {"bert": "bert-base-multilingual-cased", "xlm-roberta": "xlm-roberta-large"}


def open_compressor(model: Model, backbone: Vocabulary, options: LlmLingua) -> Any:
    if model.config["model_type"] not in _RULES:
        raise UserError(f"llmlingua cannot use `{model.name}`; give a BERT or XLM-RoBERTa LLMLingua-2 model")
    import torch
    from llmlingua import PromptCompressor

    from ctrlcot.model import stack
    from ctrlcot.model.cuda import usable_device

    stack.hide_short_bars()
    # It would download a tiktoken vocabulary, only to count tokens, and would reseed the global
    # generators. It counts with the backbone's vocabulary instead.
    with (
        patch("llmlingua.prompt_compressor.tiktoken.encoding_for_model", return_value=backbone),
        patch("llmlingua.prompt_compressor.seed_everything"),
        torch.random.fork_rng(devices=[]),
    ):
        torch.manual_seed(42)  # Forced tokens may get new embeddings, which are drawn at random.
        compressor = PromptCompressor(
            str(model.weights), usable_device().type, {"trust_remote_code": False}, use_llmlingua2=True,
            llmlingua2_config={"max_force_token": len(options.force_tokens)},
        )  # fmt: skip
    compressor.model_name = _RULES[model.config["model_type"]]
    return compressor


def _unpadded(network: Any) -> Any:
    """The library pads every text to 512 tokens, and then discards what the network says of the padding."""
    from torch.nn.functional import pad

    from ctrlcot.model.linear import accelerate

    def forward(input_ids: Any, attention_mask: Any) -> Any:
        used = int(attention_mask.nonzero()[:, 1].max()) + 1
        output = network(input_ids=input_ids[:, :used], attention_mask=attention_mask[:, :used])
        output.logits = pad(output.logits, (0, 0, 0, input_ids.shape[1] - used))
        return output

    accelerate(network)
    return forward


def compress(
    model: Model, jobs: Sequence[tuple[str, float]], backbone: Vocabulary, options: LlmLingua, cache: Cache
) -> list[str]:
    """Each text at its ratio. At 1.0 it is left as it is."""

    def compute(missing: list[tuple[str, float]]) -> Iterator[tuple[int, str]]:
        cache.before_computing(compute)
        compressor = open_compressor(model, backbone, options)
        compressor.model = _unpadded(compressor.model)

        def shorten(part: str, ratio: float) -> str:
            if ratio == 1 or not part.strip() or THINK_TAG.fullmatch(part):
                return part
            return compressor.compress_prompt(part, rate=ratio, **options.model_dump())["compressed_prompt"]

        with progress("LLMLingua-2", len(missing), "trace") as bar:
            for index, (text, ratio) in enumerate(missing):
                yield index, "".join(shorten(part, ratio) for part in THINK_TAG.split(text))
                bar.update()

    identity = {
        "weights": model.fingerprint,
        "vocabulary": backbone.model.fingerprint,
        "options": options.model_dump(),
        "device": hardware.device(),
        **computed_by(
            ["pruning/stock.py", "pruning/words.py", "model/linear.py"], ["llmlingua", "regex", "torch", "transformers"]
        ),
    }
    return remembered(cache.journal("compressions", identity), list(jobs), compute)
