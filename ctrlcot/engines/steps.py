"""One decoding step: the next logits of every row, from its newest token and its pages."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ctrlcot.engines.bags import Bags
from ctrlcot.engines.pages import PAGE, SCRATCH, Pages
from ctrlcot.model.attention import Rule

# A row of a step's state is its newest token, that token's position, and then its pages.
Step = Callable[[torch.Tensor], torch.Tensor]


def _forward(network: Any, pages: Pages, attention: Callable[..., Any], state: torch.Tensor) -> torch.Tensor:
    tokens, positions, table = state[:, 0].contiguous(), state[:, 1].contiguous(), state[:, 2:]
    page, slot = table.gather(1, positions[:, None] // PAGE)[:, 0], positions % PAGE
    read = attention(pages, table, positions)

    def attend(module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        pages.append(module.layer_idx, page, slot, key, value)
        return read(module.layer_idx, query, rule)

    return network(input_ids=tokens[None], position_ids=positions[None], use_cache=False, attend=attend).logits[0]


def plain(network: Any, pages: Pages) -> Step:
    return lambda state: _forward(network, pages, Bags, state.to(network.device))


class Recorded:
    """Steps on a GPU, replayed from CUDA graphs. Python takes longer to launch the kernels than they take to run."""

    def __init__(self, network: Any, pages: Pages, rows: int, width: int) -> None:
        from ctrlcot.engines.kernel import attend

        self._run = partial(_forward, network, pages, partial(partial, attend))
        self._state = torch.full((self._size(rows), 2 + width), SCRATCH, device=network.device)
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        one = self._run(self._state[:1])
        self._logits = one.new_empty(len(self._state), one.shape[1])
        self._recordable = self._never_waits()

    @staticmethod
    def _size(rows: int) -> int:
        """Rows are filled up to one of a few sizes, as each size needs a graph."""
        return max(8, 1 << (rows - 1).bit_length()) if rows <= 64 else -(-rows // 64) * 64

    def _never_waits(self) -> bool:
        """A graph cannot hold a model that reads a result on the host, as a mixture of experts may."""
        with warnings.catch_warnings(record=True) as waits:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._run(self._state[:1])
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return not any("called a synchronizing" in str(wait.message) for wait in waits)

    def _record(self, size: int) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._run(self._state[:size])  # Libraries choose and load their kernels at the first call.
            graph.capture_begin(self._pool)
            self._logits[:size] = self._run(self._state[:size])
            graph.capture_end()
        torch.cuda.current_stream().wait_stream(self._stream)
        return graph

    def __call__(self, state: torch.Tensor) -> torch.Tensor:
        rows, size = len(state), self._size(len(state))
        self._state[:rows, : state.shape[1]] = state.to(self._state.device)
        if not self._recordable:
            return self._run(self._state[:rows])
        self._state[rows:size] = SCRATCH
        if size not in self._graphs:
            self._graphs[size] = self._record(size)
        self._graphs[size].replay()
        return self._logits[:rows]
