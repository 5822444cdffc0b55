"""transformers' own `generate`, for what the fast path cannot serve."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList

from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.engines.sampling import choose


def _force(
    seeds: list[int | None], temperature: float, width: int, ids: torch.Tensor, logits: torch.Tensor
) -> torch.Tensor:
    tokens = choose(logits, seeds, [ids.shape[1] - width] * len(seeds), temperature)
    return torch.zeros_like(logits).scatter_(1, ids.new_tensor(tokens)[:, None], 1)


@torch.inference_mode()
def decode_stock(
    network: Any, setup: Setup, requests: Sequence[Request], size: int
) -> Iterator[tuple[int, Completion]]:
    pad = setup.chat.end_of_turn
    # Replaced, not overridden: `generate` fills whatever is left at its default from the model's own.
    network.generation_config = GenerationConfig(eos_token_id=sorted(setup.chat.stop_ids), pad_token_id=pad)
    order = sorted(range(len(requests)), key=lambda index: -len(requests[index].prompt))
    while order:
        width = len(requests[order[0]].prompt)
        indices = [index for index in order[:size] if width + requests[index].cap <= setup.chat.context]
        order = [index for index in order[:size] if index not in indices] + order[size:]
        prompts, caps, seeds = zip(*(requests[index] for index in indices), strict=True)
        outputs = network.generate(
            input_ids=torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=network.device),
            attention_mask=torch.tensor(
                [[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=network.device
            ),
            max_new_tokens=max(caps),
            logits_processor=LogitsProcessorList([partial(_force, list(seeds), setup.temperature, width)]),
        )
        for index, cap, output in zip(indices, caps, outputs[:, width:].tolist(), strict=True):
            yield index, setup.finish(output[:cap])
