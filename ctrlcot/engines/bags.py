"""One step's attention over pages, in plain PyTorch.

Both of attention's products are weighted sums of rows that lie scattered in memory. So is an embedding bag, whose
kernel reads them in place. It rounds its sums to the table's dtype, and Qwen2's scores are too large for 16 bits.
Nearly all of such a score is the same for every key, so 16-bit keys must be centred, and that part is added in float32.
Pages that all rows have in common go through a matrix product instead.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import embedding_bag

from ctrlcot.engines.pages import PAGE, Pages
from ctrlcot.model.attention import Rule

_HEADROOM = 16  # Sums are made this much smaller, so that float16 holds scores of up to a million.


class _Plan(NamedTuple):
    common: torch.Tensor  # the pages that every row starts with, and sees whole
    owner: torch.Tensor  # for each other page that a row sees, that row
    hidden: torch.Tensor  # and which of its tokens the row does not see
    key_rows: torch.Tensor
    value_rows: torch.Tensor
    starts: torch.Tensor  # of each head's and row's bag in `value_rows`


class Bags:
    def __init__(self, pages: Pages, table: torch.Tensor, positions: torch.Tensor) -> None:
        self.pages, self.table, self.positions = pages, table, positions
        self._plans: dict[tuple[int, int | None], _Plan] = {}

    def _plan(self, heads: int, window: int | None) -> _Plan:
        """Bags go head by head, so that a page that some rows share is read from the processor's cache."""
        table, (_, _, key_heads, channels, _) = self.table, self.pages.keys.shape

        def count(limit: int) -> torch.Tensor:
            return torch.arange(limit, dtype=torch.int32, device=table.device)

        age = self.positions[:, None, None] - count(table.shape[1] * PAGE).view(-1, PAGE)
        hidden = (age < 0) | (age >= window) if window else age < 0
        # A row's newest page is never common, so no row's bag is empty.
        alike = (table == table[0]) & ~hidden.any(-1) & (age[..., -1] > 0)
        common = int(alike.all(0).cumprod(0).sum()) if len(table) > 1 else 0
        used = ~hidden.all(-1)
        used[:, :common] = False
        owner = used.nonzero()[:, 0]
        tiles = table[used].int() * key_heads + count(heads)[:, None] // (heads // key_heads)
        key_rows = (tiles[..., None] * channels + count(channels)).view(-1, channels)
        value_rows = (tiles[..., None] * PAGE + count(PAGE)).flatten()
        firsts = count(heads)[:, None] * len(owner) + used.sum(1).cumsum(0) - used.sum(1)
        return _Plan(table[0, :common], owner, hidden[used], key_rows, value_rows, (firsts.flatten() * PAGE).int())

    def __call__(self, layer: int, query: torch.Tensor, rule: Rule) -> torch.Tensor:
        rows, heads, channels = query.shape
        if (heads, rule.window) not in self._plans:
            self._plans[heads, rule.window] = self._plan(heads, rule.window)
        common, owner, hidden, key_rows, value_rows, starts = self._plans[heads, rule.window]
        keys, values = self.pages.keys[layer], self.pages.values[layer]
        query = (query.transpose(0, 1).float() * rule.scale).contiguous()
        grouped = query.view(keys.shape[1], -1, channels)
        central = grouped @ self.pages.centres[layer][..., None]
        weights = (query / _HEADROOM).to(keys.dtype).index_select(1, owner).view(-1, channels)
        sums = embedding_bag(key_rows, keys.view(-1, PAGE), mode="sum", per_sample_weights=weights)
        scores = central.view(heads, rows, 1)[:, owner].add(sums.view(heads, -1, PAGE), alpha=_HEADROOM)
        scores = rule.capped(scores).masked_fill_(hidden, -torch.inf)
        # A softmax over each row's pages, with no padding between rows.
        owners = owner.expand(heads, -1)
        top = scores.new_empty(heads, rows).scatter_reduce_(1, owners, scores.amax(-1), "amax", include_self=False)
        totals = torch.zeros_like(top)
        if len(common):
            dense = central.baddbmm(grouped, keys[common].permute(1, 2, 0, 3).flatten(2).float())
            dense = rule.capped(dense).view(heads, rows, -1)
            top = top.maximum(dense.amax(-1))
            totals += dense.sub_(top[..., None]).exp_().sum(-1)
        totals.scatter_add_(1, owners, scores.sub_(top[:, owner, None]).exp_().sum(-1))
        shares = scores.div_(totals[:, owner, None]).to(values.dtype).flatten()
        mixed = embedding_bag(value_rows, values.view(-1, channels), starts, mode="sum", per_sample_weights=shares)
        if len(common):
            shares = dense.div_(totals[..., None]).to(values.dtype).view(*grouped.shape[:2], -1)
            mixed.view(grouped.shape).baddbmm_(shares, values[common].transpose(0, 1).flatten(1, 2))
        return mixed.view(heads, rows, channels).transpose(0, 1)
