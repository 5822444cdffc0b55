"""Decoding with a preallocated cache, in a batch that is refilled as its rows finish."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import GenerationConfig, LogitsProcessorList

from ctrlcot.core.digest import draw
from ctrlcot.core.network import Tree, passes, spare_memory
from ctrlcot.engines.base import TEMPERATURE, Completion, Request, Setup

# Beyond these, a larger batch is no faster for each token.
ROWS = {"cpu": 96, "cuda": 512}
_PREFILL_TOKENS = {"cpu": 1024, "cuda": 4096}
# Rows attend in bands, each as wide as its longest row. A GPU gains more from a single kernel.
_BAND = {"cpu": 8, "cuda": 512}


def _choose(logits: torch.Tensor, seeds: Sequence[int | None], steps: Sequence[int]) -> torch.Tensor:
    """Each row's next token. A sample follows from its own seed and step, and not from its batch."""
    tokens = logits.argmax(-1)
    if sampled := [row for row, seed in enumerate(seeds) if seed is not None]:
        cumulative = (logits[sampled].float() / TEMPERATURE).softmax(-1).cumsum(-1)
        shares = torch.tensor([[draw(seeds[row] or 0, steps[row])] for row in sampled], device=logits.device)
        tokens[sampled] = torch.searchsorted(cumulative, shares * cumulative[:, -1:])[:, 0]
    return tokens


@dataclass
class _Row:
    index: int
    request: Request
    generated: list[int] = field(default_factory=list)

    @property
    def position(self) -> int:
        """Of the newest token, which is not in the cache yet."""
        return len(self.request.prompt) + len(self.generated) - 1


class _Batch:
    """The rows being decoded. Row i keeps its keys and values in slot i of the cache."""

    def __init__(self, network: Any, width: int, wanted: int, memory: int) -> None:
        config = network.config
        self.network, self.device = network, network.device
        self.heads = config.num_key_value_heads
        channels = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        layers = config.num_hidden_layers
        self.slots = max(
            1, min(wanted, memory // (2 * layers * self.heads * width * channels * network.dtype.itemsize))
        )
        shape = (layers, 2, self.slots, self.heads, width, channels)
        # Zeros, because a masked NaN would still spread through the attention product.
        self.cache = torch.zeros(shape, dtype=network.dtype, device=self.device)
        self.rows: list[_Row] = []

    def admit(self, rows: list[_Row]) -> None:
        """Prefill new rows together, computing once any prefix that their prompts share."""
        tree = Tree([row.request.prompt for row in rows], self.device)
        slots = slice(len(self.rows), len(self.rows) + len(rows))

        def attend(layer: int, query: Any, key: Any, value: Any, scale: float) -> torch.Tensor:
            for store, nodes in zip(self.cache[layer], (key, value), strict=True):
                whole = tree.unpack(nodes)
                store[slots, :, : whole.shape[2]] = whole
            return tree.attend(layer, query, key, value, scale)

        last = torch.tensor([path[-1] for path in tree.paths], device=self.device)
        self._extend(rows, **tree.inputs, attend=attend, logits_to_keep=last)
        self.rows += rows

    def step(self) -> None:
        """Give every row one more token."""
        at = [row.position for row in self.rows]
        positions = torch.tensor(at, device=self.device)
        slots = torch.arange(len(at), device=self.device)
        bands = []
        for start in range(0, len(at), _BAND[self.device.type]):
            band = slice(start, min(start + _BAND[self.device.type], len(at)))
            # PyTorch's fused GPU kernel copies a mask whose width is not a multiple of 16.
            width = min(max(at[band]) // 16 * 16 + 16, self.cache.shape[4])
            ahead = torch.arange(width, device=self.device) > positions[band, None]
            mask = torch.zeros_like(ahead, dtype=self.cache.dtype).masked_fill_(ahead, -torch.inf)
            bands.append((band, width, mask[:, None, None]))

        def attend(layer: int, query: Any, key: Any, value: Any, scale: float) -> torch.Tensor:
            keys, values = self.cache[layer]
            keys[slots, :, positions], values[slots, :, positions] = key, value
            # The query heads of one key head act as its queries, so the cache is read once, in place.
            grouped = query.unflatten(1, (self.heads, -1))
            parts = [
                scaled_dot_product_attention(
                    grouped[band], keys[band, :, :width], values[band, :, :width], attn_mask=mask, scale=scale
                )
                for band, width, mask in bands
            ]
            return torch.cat(parts).flatten(1, 2)

        tokens = torch.tensor([[row.generated[-1] for row in self.rows]], device=self.device)
        self._extend(self.rows, input_ids=tokens, position_ids=positions[None], use_cache=False, attend=attend)

    def drop(self, slot: int) -> _Row:
        """Take a row out, and move the last row into its slot."""
        dropped, last = self.rows[slot], self.rows.pop()
        if last is not dropped:
            self.rows[slot] = last
            self.cache[:, :, slot, :, : last.position] = self.cache[:, :, len(self.rows), :, : last.position]
        return dropped

    def _extend(self, rows: list[_Row], **inputs: Any) -> None:
        seeds, steps = [row.request.seed for row in rows], [len(row.generated) for row in rows]
        for row, token in zip(rows, _choose(self.network(**inputs).logits[0], seeds, steps).tolist(), strict=True):
            row.generated.append(token)


@torch.inference_mode()
def decode(network: Any, setup: Setup, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
    kind = network.device.type
    # Long prompts first, and among prompts of like length those with a common prefix side by side.
    order = sorted(enumerate(requests), key=lambda job: (-len(job[1].prompt).bit_length(), job[1].prompt))
    waiting = deque(_Row(index, request) for index, request in order)
    batch = _Batch(
        network,
        width=max(len(request.prompt) + request.cap for request in requests),
        wanted=min(len(requests), setup.resources.batch_size or ROWS[kind]),
        memory=spare_memory(network.device, setup.resources.memory_gb),
    )
    while waiting or batch.rows:
        free = batch.slots - len(batch.rows)
        # Waiting for several free slots makes the prefill efficient and gives it prefixes to share.
        if waiting and free >= min(len(waiting), max(1, batch.slots // 5)):
            rows = [waiting.popleft() for _ in range(min(free, len(waiting)))]
            for run in passes([row.request.prompt for row in rows], _PREFILL_TOKENS[kind]):
                batch.admit(rows[run])
        else:
            batch.step()
        for slot, row in reversed(list(enumerate(batch.rows))):
            if row.generated[-1] in setup.chat.stop_ids or len(row.generated) >= row.request.cap:
                yield batch.drop(slot).index, setup.finish(row.generated)


def _force(seeds: list[int | None], width: int, ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    tokens = _choose(logits, seeds, [ids.shape[1] - width] * len(seeds))
    return torch.zeros_like(logits).scatter_(1, tokens[:, None], 1)


@torch.inference_mode()
def decode_stock(network: Any, setup: Setup, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
    """transformers' own `generate`, for architectures that `decode` does not know."""
    pad, size = setup.chat.end_of_turn, setup.resources.batch_size or 16
    # Replaced, not overridden: `generate` fills whatever is left at its default from the model's own.
    network.generation_config = GenerationConfig(eos_token_id=sorted(setup.chat.stop_ids), pad_token_id=pad)
    order = sorted(range(len(requests)), key=lambda index: -len(requests[index].prompt))
    while order:
        width = len(requests[order[0]].prompt)
        indices = [index for index in order[:size] if width + requests[index].cap <= setup.chat.context]
        order = [index for index in order[:size] if index not in indices] + order[size:]
        prompts = [requests[index].prompt for index in indices]
        outputs = network.generate(
            input_ids=torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=network.device),
            attention_mask=torch.tensor(
                [[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=network.device
            ),
            max_new_tokens=max(requests[index].cap for index in indices),
            logits_processor=LogitsProcessorList([partial(_force, [requests[index].seed for index in indices], width)]),
        )
        for index, output in zip(indices, outputs[:, width:].tolist(), strict=True):
            yield index, setup.finish(output[: requests[index].cap])
