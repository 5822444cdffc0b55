"""Keys and values in pages, which rows take as they grow and share where their prompts agree."""

import math
import mmap
from collections.abc import Sequence

import torch
from torch.nn.functional import embedding_bag

from ctrlcot.core.attention import Layout, Rule

PAGE = 32  # tokens
SCRATCH = 0  # The page that nobody owns, for rows that only fill up a batch.


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


def _zeros(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Zeros, because a NaN would spread even with a weight of 0. Mapped ones take no memory until they are written."""
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.frombuffer(mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE), dtype=dtype).view(shape)


class Pages:
    """A page of keys is (head, channel, token), and one of values is (head, token, channel)."""

    def __init__(
        self, layout: Layout, dtypes: tuple[torch.dtype, torch.dtype], device: torch.device, wanted: int, memory: int
    ) -> None:
        each = layout.layers * layout.heads * layout.channels * PAGE * sum(dtype.itemsize for dtype in dtypes)
        count = max(1, min(wanted + 1, memory // each))
        self.keys = _zeros((layout.layers, count, layout.heads, layout.channels, PAGE), dtypes[0], device)
        self.values = _zeros((layout.layers, count, layout.heads, PAGE, layout.channels), dtypes[1], device)
        self.free = list(range(count - 1, SCRATCH, -1))  # A stack, so that used pages are taken before fresh ones.
        self._owners = [0] * count

    def take(self, count: int, shared: Sequence[int] = ()) -> list[int]:
        """The shared pages, and after them as many free ones as make up `count`."""
        pages = [*shared, *(self.free.pop() for _ in range(count - len(shared)))]
        for page in pages:
            self._owners[page] += 1
        return pages

    def release(self, pages: Sequence[int]) -> None:
        for page in pages:
            self._owners[page] -= 1
            if not self._owners[page]:
                self.free.append(page)

    def append(
        self, layer: int, page: torch.Tensor, slot: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> None:
        """One token for each of these pages."""
        self.keys[layer][page, :, :, slot] = key.to(self.keys.dtype)
        self.values[layer][page, :, slot] = value

    def write(self, layer: int, pages: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        """Whole pages, from (page, token, head, channel)."""
        self.keys[layer].index_copy_(0, pages, key.permute(0, 2, 3, 1).to(self.keys.dtype))
        self.values[layer].index_copy_(0, pages, value.transpose(1, 2))

    def read(self, layer: int, pages: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Whole pages, as (token, head, channel)."""
        key, value = self.keys[layer][pages].permute(0, 3, 1, 2), self.values[layer][pages].transpose(1, 2)
        return key.flatten(0, 1).to(value.dtype), value.flatten(0, 1)


class Bags:
    """One step's attention over pages, in plain PyTorch.

    Both of attention's products are weighted sums of rows that lie scattered in memory. So is an embedding
    bag, whose kernel reads them in place, as fast as the memory allows. It returns its sums in the table's
    dtype, so keys must be in float32: Qwen's scores are too large to be rounded to bfloat16.
    """

    def __init__(self, pages: Pages, table: torch.Tensor, positions: torch.Tensor) -> None:
        self.pages, self.table, self.positions = pages, table, positions
        self._plans: dict[tuple[int, int | None], tuple[torch.Tensor, ...]] = {}

    def _plan(self, heads: int, window: int | None) -> tuple[torch.Tensor, ...]:
        """Which rows of the tables to sum. Head by head, so that shared pages are read from the processor's cache."""
        _, _, key_heads, channels, _ = self.pages.keys.shape
        device = self.table.device

        def count(limit: int) -> torch.Tensor:
            return torch.arange(limit, dtype=torch.int32, device=device)

        age = self.positions[:, None, None] - count(self.table.shape[1] * PAGE).view(-1, PAGE)
        hidden = (age < 0) | (age >= window) if window else age < 0
        used = ~hidden.all(-1)
        owner = used.nonzero()[:, 0]
        tiles = self.table[used].int() * key_heads + count(heads)[:, None] // (heads // key_heads)
        key_rows = (tiles[..., None] * channels + count(channels)).view(-1, channels)
        value_rows = (tiles[..., None] * PAGE + count(PAGE)).flatten()
        firsts = count(heads)[:, None] * len(owner) + used.sum(1).cumsum(0) - used.sum(1)
        return owner, hidden[used], key_rows, value_rows, (firsts.flatten() * PAGE).int()

    def __call__(self, layer: int, query: torch.Tensor, rule: Rule) -> torch.Tensor:
        rows, heads, channels = query.shape
        if (heads, rule.window) not in self._plans:
            self._plans[heads, rule.window] = self._plan(heads, rule.window)
        owner, hidden, key_rows, value_rows, starts = self._plans[heads, rule.window]
        keys, values = self.pages.keys[layer].view(-1, PAGE), self.pages.values[layer].view(-1, channels)
        weights = (query.transpose(0, 1).float() * rule.scale).contiguous().index_select(1, owner)
        scores = embedding_bag(key_rows, keys, mode="sum", per_sample_weights=weights.view(-1, channels))
        scores = rule.capped(scores).view(heads, -1, PAGE).masked_fill_(hidden, -torch.inf)
        # A softmax over each row's pages, with no padding between rows.
        owners = owner.expand(heads, -1)
        top = scores.new_empty(heads, rows).scatter_reduce_(1, owners, scores.amax(-1), "amax", include_self=False)
        shares = scores.sub_(top[:, owner, None]).exp_()
        totals = scores.new_zeros(heads, rows).scatter_add_(1, owners, shares.sum(-1))
        shares = shares.div_(totals[:, owner, None]).to(values.dtype).flatten()
        mixed = embedding_bag(value_rows, values, starts, mode="sum", per_sample_weights=shares)
        return mixed.view(heads, rows, channels).transpose(0, 1)
