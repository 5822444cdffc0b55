"""Many sequences as one prefix tree, so that the tokens that they share are computed once."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch.nn.functional import dropout, scaled_dot_product_attention

from ctrlcot.model.attention import Rule


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


class Tree:
    """Each sequence shares with the one before it, so give them sorted.

    `known` is a prefix that was computed earlier. Its tokens are the first nodes, and are not among `inputs`.
    """

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device, known: Sequence[int] = ()) -> None:
        tokens: list[int] = []
        positions: list[int] = []
        self.paths: list[list[int]] = []  # each sequence's nodes
        self.shared: list[int] = []  # how many of them it has from the sequence before it
        before, path = known, list(range(len(known)))
        for sequence in sequences:
            shared = shared_length(before, sequence)
            if shared == len(sequence) and path[shared - 1] < len(known):
                shared -= 1  # Its last token must be computed, for the logits.
            first = len(known) + len(tokens)
            before, path = sequence, [*path[:shared], *range(first, first + len(sequence) - shared)]
            self.paths.append(path)
            self.shared.append(shared)
            tokens += sequence[shared:]
            positions += range(shared, len(sequence))
        self.inputs = {
            "input_ids": torch.tensor([tokens], device=device),
            "position_ids": torch.tensor([positions], device=device),
            "use_cache": False,
        }
        # A branch is the nodes that one sequence adds. They are the queries, and its whole path is the keys.
        branches = [(path, shared) for path, shared in zip(self.paths, self.shared, strict=True) if shared < len(path)]
        self._queries = [len(path) - shared for path, shared in branches]
        self._keys = [len(path) for path, _ in branches]
        self._seen = torch.tensor([node for path, _ in branches for node in path], device=device)
        self._bounds = [
            torch.tensor([0, *accumulate(counts)], dtype=torch.int32, device=device)
            for counts in (self._queries, self._keys)
        ]
        self._flash = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)

    def attend(self, _: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        """Keys and values are those of all nodes, and queries those of `inputs`."""
        key, value = key.index_select(0, self._seen), value.index_select(0, self._seen)
        channels = query.shape[-1]
        if self._flash and query.dtype != torch.float32 and not rule.softcap and channels in range(8, 193, 8):
            # FlashAttention takes all branches at once. Its causal mask lines the last query up with the last key.
            return torch.ops.aten._flash_attention_forward(
                query, key, value, *self._bounds, max(self._queries), max(self._keys), rule.dropout, True, False,
                scale=rule.scale, window_size_left=rule.window - 1 if rule.window else None,
            )[0]  # fmt: skip
        # PyTorch 2.5 has fused grouped-query kernels for few devices, so the heads are repeated.
        if (group := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(group, dim=1), value.repeat_interleave(group, dim=1)
        branches = zip(query.split(self._queries), key.split(self._keys), value.split(self._keys), strict=True)
        return torch.cat([_branch(*(part.transpose(0, 1)[None] for part in parts), rule=rule) for parts in branches])


def _branch(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *, rule: Rule) -> torch.Tensor:
    shared = key.shape[2] - query.shape[2]
    visible = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril_(shared)
    if rule.window:
        visible.triu_(shared - rule.window + 1)
    if rule.softcap:
        scores = rule.capped((query @ key.mT).float() * rule.scale).masked_fill(~visible, -torch.inf)
        mixed = dropout(scores.softmax(-1), rule.dropout).to(value.dtype) @ value
    else:
        mixed = scaled_dot_product_attention(query, key, value, visible, rule.dropout, scale=rule.scale)
    return mixed[0].transpose(0, 1)


def passes(sequences: Sequence[Sequence[int]], limit: int) -> list[slice]:
    """Cut sorted sequences into runs whose trees hold `limit` tokens at most, or a single sequence."""
    runs = []
    start = tokens = gathered = 0
    for row, sequence in enumerate(sequences):
        added = len(sequence) - (shared_length(sequences[row - 1], sequence) if row > start else 0)
        tokens, gathered = tokens + added, gathered + len(sequence) * bool(added)
        # A position that attention gathers takes under an eighth of the memory that a token of the tree takes.
        if row > start and max(tokens, gathered // 8) > limit:
            runs.append(slice(start, row))
            start, tokens, gathered = row, len(sequence), len(sequence)
    return [*runs, slice(start, len(sequences))] if sequences else []
