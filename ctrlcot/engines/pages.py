"""Keys and values in pages, which rows take as they grow and share where their prompts agree."""

import math
import mmap
from collections.abc import Sequence
from contextlib import suppress

import torch

from ctrlcot.model.attention import Layout

PAGE = 32  # tokens
SCRATCH = 0  # The page that nobody owns, for rows that only fill up a batch.


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


def _zeros(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Zeros, because a NaN would spread even with a weight of 0. Mapped ones take no memory until they are written."""
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Huge pages spare most page faults, where the system has them.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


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
