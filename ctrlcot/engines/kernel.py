"""One step's attention over pages, on a GPU. It computes what `Bags` does."""

import torch
import triton
import triton.language as tl

from ctrlcot.engines.pages import PAGE, Pages
from ctrlcot.model.attention import Rule


@triton.jit(do_not_specialize=["width", "window"])
def _attend(
    query: tl.tensor, keys: tl.tensor, values: tl.tensor, table: tl.tensor, positions: tl.tensor, out: tl.tensor,
    width: tl.tensor, window: tl.tensor, scale: tl.tensor, softcap: tl.constexpr, group: tl.constexpr,
    channels: tl.constexpr, page: tl.constexpr, group_block: tl.constexpr, channel_block: tl.constexpr,
) -> None:  # fmt: skip
    """One program takes one row and one key head, with the query heads that share it."""
    row, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    member, channel, slot = tl.arange(0, group_block), tl.arange(0, channel_block), tl.arange(0, page)
    cells = ((row * heads + head) * group + member[:, None]) * channels + channel[None, :]
    real = (member[:, None] < group) & (channel[None, :] < channels)
    queries = tl.load(query + cells, mask=real, other=0.0)
    last = tl.load(positions + row).to(tl.int32)
    first = tl.maximum(last - window + 1, 0)
    top = tl.full([group_block], -float("inf"), tl.float32)
    total = tl.zeros([group_block], tl.float32)
    mixed = tl.zeros([group_block, channel_block], tl.float32)
    for number in range(first // page, last // page + 1):
        tile = (tl.load(table + row * width + number).to(tl.int64) * heads + head) * (channels * page)
        key = tl.load(keys + tile + channel[:, None] * page + slot[None, :], channel[:, None] < channels, 0.0)
        value = tl.load(values + tile + slot[:, None] * channels + channel[None, :], channel[None, :] < channels, 0.0)
        scores = tl.dot(queries, key, input_precision="ieee") * scale
        if softcap > 0:
            scores = softcap * (2 * tl.sigmoid(2 * scores / softcap) - 1)  # tanh
        at = number * page + slot[None, :]
        scores = tl.where((at >= first) & (at <= last), scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, fade = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = total * fade + tl.sum(shares, 1)
        mixed = mixed * fade[:, None] + tl.dot(shares.to(value.dtype), value, input_precision="ieee")
        top = higher
    tl.store(out + cells, (mixed / total[:, None]).to(out.dtype.element_ty), mask=real)


def attend(
    pages: Pages, table: torch.Tensor, positions: torch.Tensor, layer: int, query: torch.Tensor, rule: Rule
) -> torch.Tensor:
    query = query.contiguous()
    (rows, heads, channels), key_heads, out = query.shape, pages.keys.shape[2], torch.empty_like(query)
    # A matrix product takes blocks of 16 or more, in powers of two.
    blocks = (max(16, triton.next_power_of_2(size)) for size in (heads // key_heads, channels))
    _attend[rows, key_heads](
        query, pages.keys[layer], pages.values[layer], table, positions, out, table.stride(0),
        rule.window or 2**30, rule.scale, rule.softcap or 0.0, heads // key_heads, channels, PAGE, *blocks,
        num_stages=2,
    )  # fmt: skip
    return out
