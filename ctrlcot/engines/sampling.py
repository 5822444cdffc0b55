"""Choosing the next token."""

from collections.abc import Sequence

import torch

from ctrlcot.console import UserError
from ctrlcot.store.digest import draw


def choose(logits: torch.Tensor, seeds: Sequence[int | None], steps: Sequence[int], temperature: float) -> list[int]:
    """Each row's next token. A sample follows from its own seed and step, and not from its batch."""
    best, tokens = logits.max(-1)
    if sampled := [row for row, seed in enumerate(seeds) if seed is not None]:
        cumulative = logits[sampled].float().div_(temperature).softmax(-1).cumsum_(-1)
        shares = torch.tensor([[draw(seeds[row] or 0, steps[row])] for row in sampled], device=logits.device)
        tokens[sampled] = torch.searchsorted(cumulative, shares * cumulative[:, -1:])[:, 0]
    chosen = tokens.where(best.isfinite(), -1).tolist()
    if -1 in chosen:
        raise UserError("the model's logits are not finite; check its weights and adapter, or set the dtype to float32")
    return chosen
