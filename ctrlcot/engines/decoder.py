"""Decoding in a batch that is refilled as its rows finish, and whose memory follows the tokens written."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from ctrlcot.console import UserError, say
from ctrlcot.engines import steps
from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.engines.pages import PAGE, SCRATCH, Pages, pages_for
from ctrlcot.engines.sampling import choose
from ctrlcot.model.attention import Layout, Rule
from ctrlcot.model.cuda import has_triton
from ctrlcot.model.fit import SCRATCH_SHARE, Sizes
from ctrlcot.model.network import spare_memory
from ctrlcot.model.tree import Tree, passes, shared_length

# Beyond these, a larger batch is no faster for each token.
ROWS = {"cpu": 192, "cuda": 512}
_PREFILL_TOKENS = {"cpu": 1024, "cuda": 4096}
# A row is let in if there is room for it to write this much, or the mean of the finished rows if that is more.
_EXPECTED = 256


@dataclass
class _Row:
    index: int
    request: Request
    generated: list[int] = field(default_factory=list)
    pages: list[int] = field(default_factory=list)

    @property
    def tokens(self) -> list[int]:
        return self.request.prompt + self.generated

    @property
    def position(self) -> int:
        """Of the newest token, which is not in the cache yet."""
        return len(self.request.prompt) + len(self.generated) - 1

    def pages_by(self, written: int) -> int:
        """Its pages once it has written this much, or a little more than it has."""
        written = min(self.request.cap, max(written, len(self.generated) + PAGE))
        return pages_for(len(self.request.prompt) + written)


class _Batch:
    def __init__(self, network: Any, layout: Layout, setup: Setup, waiting: list[_Row]) -> None:
        self.network, self.device, self.temperature = network, network.device, setup.temperature
        memory = spare_memory(self.device, setup.resources.memory_gb)
        sizes = Sizes.of(network.config.get_text_config().to_dict(), network.dtype.itemsize)
        rows = min(len(waiting), setup.resources.batch_size or ROWS[self.device.type])
        # Where memory is short, prefill takes fewer tokens at once and a step fewer rows, so most is left for pages.
        scratch = _PREFILL_TOKENS[self.device.type] * sizes.layer + rows * sizes.logits
        share = min(1, SCRATCH_SHARE * memory / scratch)
        self.prefill = int(share * _PREFILL_TOKENS[self.device.type])
        self.slots = rows if setup.resources.batch_size else max(1, int(share * rows))
        self.waiting, self.rows = deque(waiting), list[_Row]()
        # The last prompt that was let in. It keeps its pages, as the next one is likely to start like it.
        self.last: list[int] = []
        self.last_pages: list[int] = []
        width, kernel = max(row.pages_by(row.request.cap) for row in waiting), has_triton(self.device)
        if self.device.type == "cuda" and not kernel:
            say("Generation is slower here: Triton needs Ampere or later, a C compiler and Python's headers")
        self.pages = Pages(
            layout, network.dtype, self.device, wanted=(self.slots + 1) * width, memory=int(memory - share * scratch),
            centred=not kernel and network.dtype != torch.float32,
        )  # fmt: skip
        self._step: steps.Step = (
            steps.Recorded(network, self.pages, self.slots, width) if kernel else steps.plain(network, self.pages)
        )

    def advance(self, expected: int) -> None:
        """Give one more token to the rows that can be let in, or else to the rows that are in."""
        if count := self._room(expected):
            rows = [self.waiting.popleft() for _ in range(count)]
            for run in passes([row.tokens for row in rows], self.prefill):
                self._admit(rows[run])
        elif self._grow():
            counts = np.array([len(row.pages) for row in self.rows])
            state = np.full((len(counts), 2 + counts.max()), SCRATCH)
            state[:, 0], state[:, 1] = [row.generated[-1] for row in self.rows], [row.position for row in self.rows]
            pages = list(chain.from_iterable(row.pages for row in self.rows))
            state[:, 2:][np.arange(counts.max()) < counts[:, None]] = pages
            self._extend(self.rows, self._step(torch.from_numpy(state)))

    def drop(self, row: _Row) -> None:
        self.rows = [other for other in self.rows if other is not row]
        self.pages.release(row.pages)
        row.pages = []

    def _room(self, expected: int) -> int:
        """How many rows to let in. Waiting until several fit makes their prefill efficient."""
        least, vacant = min(len(self.waiting), max(1, len(self.rows) // 8)), self.slots - len(self.rows)
        if not 0 < least <= vacant:
            return 0
        free = len(self.pages.free) - sum(row.pages_by(expected) - len(row.pages) for row in self.rows)
        count, before = 0, self.last
        for row in islice(self.waiting, vacant):
            free -= row.pages_by(expected) - max(0, shared_length(before, row.tokens) - 1) // PAGE
            if free < 0:
                break
            count, before = count + 1, row.tokens
        if count or self.rows:
            return count if count >= least else 0
        self._remember([], [])
        if pages_for(len(self.waiting[0].tokens)) > len(self.pages.free):
            raise UserError(
                f"the memory for generation holds {len(self.pages.free) * PAGE} tokens, and one prompt with its "
                "output needs more; raise resources.memory_gb, lower the cap, or use a smaller backbone"
            )
        return 1

    def _grow(self) -> bool:
        """Give a page to each row that has filled its own. If there are too few, the youngest rows wait again."""
        while len(full := [row for row in self.rows if row.position == len(row.pages) * PAGE]) > len(self.pages.free):
            self.waiting.appendleft(self.rows[-1])
            self.drop(self.rows[-1])
        for row in full:
            row.pages += self.pages.take(1)
        return bool(self.rows)

    def _remember(self, tokens: list[int], pages: list[int]) -> None:
        self.pages.release(self.last_pages)
        self.last, self.last_pages = tokens, self.pages.take(len(pages), pages)

    def _admit(self, rows: list[_Row]) -> None:
        """Prefill rows together. What they share, with each other or with the last prompt, is computed once."""
        known = shared_length(self.last, rows[0].tokens)
        tree = Tree([row.tokens for row in rows], self.device, self.last[:known])
        before, own, filling = self.last_pages, [], []
        for row, path, shared in zip(rows, tree.paths, tree.shared, strict=True):
            before = row.pages = self.pages.take(pages_for(len(path)), before[: shared // PAGE])
            own += row.pages[shared // PAGE :]
            filling += path[shared // PAGE * PAGE :] + [0] * (-len(path) % PAGE)
        source, target, nodes = (
            torch.tensor(numbers, dtype=torch.long, device=self.device)
            for numbers in (self.last_pages[: pages_for(known)], own, filling)
        )

        def attend(module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> Any:
            layer = module.layer_idx
            if known:
                earlier = self.pages.read(layer, source)
                key, value = torch.cat([earlier[0][:known], key]), torch.cat([earlier[1][:known], value])
            self.pages.write(
                layer, target, *(part.index_select(0, nodes).unflatten(0, (-1, PAGE)) for part in (key, value))
            )
            return tree.attend(module, query, key, value, rule)

        ends, each = torch.tensor([path[-1] - known for path in tree.paths]).unique(return_inverse=True)
        logits = self.network(**tree.inputs, attend=attend, logits_to_keep=ends.to(self.device)).logits[0]
        self._remember(rows[-1].tokens, rows[-1].pages)
        self._extend(rows, logits[each])
        self.rows += rows

    def _extend(self, rows: list[_Row], logits: torch.Tensor) -> None:
        seeds, written = [row.request.seed for row in rows], [len(row.generated) for row in rows]
        for row, token in zip(rows, choose(logits, seeds, written, self.temperature), strict=True):
            row.generated.append(token)


@torch.inference_mode()
def decode(network: Any, layout: Layout, setup: Setup, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
    # In this order, a prompt shares the most with the one before it.
    order = sorted(enumerate(requests), key=lambda job: job[1].prompt)
    batch = _Batch(network, layout, setup, [_Row(*job) for job in order])
    stops, finished, written = setup.chat.stop_ids, 0, 0
    while batch.waiting or batch.rows:
        batch.advance(max(_EXPECTED, written // max(1, finished)))
        for row in [row for row in batch.rows if row.generated[-1] in stops or len(row.generated) >= row.request.cap]:
            batch.drop(row)
            finished, written = finished + 1, written + len(row.generated)
            yield row.index, setup.finish(row.generated)
