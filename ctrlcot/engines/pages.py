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
    """A page of keys is (head, channel, token), and one of values is (head, token, channel).

    If they are `centred`, keys are kept in float16, as their differences from the mean of the first ones written.
    """

    def __init__(
        self, layout: Layout, dtype: torch.dtype, device: torch.device, wanted: int, memory: int, centred: bool = False
    ) -> None:
        each = 2 * layout.layers * layout.heads * layout.channels * PAGE * dtype.itemsize
        count, of_keys = max(1, min(wanted + 1, memory // each)), torch.float16 if centred else dtype
        self.keys = _zeros((layout.layers, count, layout.heads, layout.channels, PAGE), of_keys, device)
        self.values = _zeros((layout.layers, count, layout.heads, PAGE, layout.channels), dtype, device)
        self.centres = torch.zeros(layout.layers, layout.heads, layout.channels, device=device)
        self._centred, self._without_centre = centred, set(range(layout.layers))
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

    def _stored(self, layer: int, key: torch.Tensor) -> torch.Tensor:
        if self._centred and layer in self._without_centre:
            self._without_centre.remove(layer)
            self.centres[layer] = key.flatten(0, -3).mean(0)
        return (key - self.centres[layer] if self._centred else key).to(self.keys.dtype)

    def append(
        self, layer: int, page: torch.Tensor, slot: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> None:
        """One token for each of these pages."""
        self.keys[layer][page, :, :, slot] = self._stored(layer, key)
        self.values[layer][page, :, slot] = value

    def write(self, layer: int, pages: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> None:
        """Whole pages, from (page, token, head, channel)."""
        self.keys[layer].index_copy_(0, pages, self._stored(layer, key).permute(0, 2, 3, 1))
        self.values[layer].index_copy_(0, pages, value.transpose(1, 2))

    def read(self, layer: int, pages: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Whole pages, as (token, head, channel)."""
        key, value = self.keys[layer][pages].permute(0, 3, 1, 2), self.values[layer][pages].transpose(1, 2)
        return (key.flatten(0, 1) + self.centres[layer]).to(value.dtype), value.flatten(0, 1)
