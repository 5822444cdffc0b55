"""The gradient of one optimizer step: that of Table 5's eight passes of one sample, for less work."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.nn.functional import cross_entropy

from ctrlcot.model.attention import Layout, body_of
from ctrlcot.model.fit import BYTES_PER_TRAINED_WEIGHT, SCRATCH_SHARE, Sizes
from ctrlcot.model.fused import fuse
from ctrlcot.model.network import spare_memory
from ctrlcot.model.stack import CHECKPOINTING
from ctrlcot.model.tree import Tree, passes

# Larger passes are no faster for each token.
_MOST_TOKENS = {"cpu": 2048, "cuda": 8192}
# 512 rows of Qwen's logits take 0.3 GB in float32.
_LOGIT_ROWS = 512


class Sample(NamedTuple):
    """The loss falls on `ids[start:]`. It is masked by position, so an EOS that doubles as pad counts."""

    ids: list[int]
    start: int


class Backward:
    def __init__(self, network: Any, layout: Layout | None, memory_gb: float | None) -> None:
        """`network` is the causal LM with its LoRA layers in place."""
        fuse(network)
        self.network, self.layout, self.device = network, layout, network.device
        self.body = body_of(network)
        self.dtype = network.get_input_embeddings().weight.dtype
        self.limit = 0
        if layout:
            sizes = Sizes.of(network.config.get_text_config().to_dict(), self.dtype.itemsize)
            adapter = sum(weight.numel() for weight in network.parameters() if weight.requires_grad)
            memory = max(0, spare_memory(self.device, memory_gb) - adapter * BYTES_PER_TRAINED_WEIGHT)
            self.logit_rows = min(_LOGIT_ROWS, max(16, int(SCRATCH_SHARE * memory / sizes.logits)))
            memory -= self.logit_rows * sizes.logits
            self.limit = min(max(0, memory) // (sizes.layers * sizes.layer), _MOST_TOKENS[self.device.type])
        self.recomputing = False

    def __call__(self, samples: Sequence[Sample], targets: float) -> torch.Tensor:
        """Add the gradient of these samples' summed loss over `targets`, the step's count of target tokens."""
        samples = sorted(samples)
        total = torch.zeros((), device=self.device)
        if not self.layout:
            return sum((self._alone(sample, targets) for sample in samples), total)
        for beyond in (False, True):
            alike = [sample for sample in samples if (len(sample.ids) > self.layout.reach + 1) == beyond]
            for run in passes([sample.ids[:-1] for sample in alike], self.limit):
                total += self._together(alike[run], targets)
        return total

    def _autocast(self) -> Any:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype)

    def _recompute(self, wanted: bool) -> None:
        if wanted and not self.recomputing:
            # The reentrant kind would lose the LoRA gradients, since the embeddings are frozen.
            getattr(self.network, f"{CHECKPOINTING}_enable")({"use_reentrant": False})
        elif self.recomputing and not wanted:
            getattr(self.network, f"{CHECKPOINTING}_disable")()
        self.recomputing = wanted

    def _together(self, samples: Sequence[Sample], targets: float) -> torch.Tensor:
        tree = Tree([sample.ids[:-1] for sample in samples], self.device)
        self._recompute(tree.inputs["input_ids"].numel() > self.limit)
        nodes = [node for path, s in zip(tree.paths, samples, strict=True) for node in path[s.start - 1 :]]
        labels = torch.tensor([token for s in samples for token in s.ids[s.start :]], device=self.device)
        with self._autocast():
            output = self.body(**tree.inputs, attend=tree.attend)
        # On a GPU, autocast leaves a LayerNorm's output in float32.
        hidden = output.last_hidden_state[0].index_select(0, torch.tensor(nodes, device=self.device)).to(self.dtype)
        # Logits are made for target tokens only, a chunk at a time, and each chunk is freed by its backward.
        total = torch.zeros((), device=self.device)
        chunks = [chunk.requires_grad_() for chunk in hidden.detach().split(self.logit_rows)]
        for chunk, wanted in zip(chunks, labels.split(self.logit_rows), strict=True):
            total += _backward(self._logits(replace(output, last_hidden_state=chunk[None])), wanted, targets)
        hidden.backward(torch.cat([chunk.grad for chunk in chunks]))
        return total

    def _logits(self, output: Any) -> torch.Tensor:
        """The model's own head, which may scale or cap the logits, on what its body has already given."""
        with patch.object(self.body, "forward", lambda *_, **__: output):
            return self.network(input_ids=torch.zeros((1, 1), dtype=torch.long, device=self.device)).logits[0]

    def _alone(self, sample: Sample, targets: float) -> torch.Tensor:
        """For any other architecture: its own forward, one sample at a time, as in the paper."""
        self._recompute(self.device.type == "cuda" and self.network.supports_gradient_checkpointing)
        ids = torch.tensor([sample.ids], device=self.device)
        with self._autocast():
            logits = self.network(input_ids=ids[:, :-1], use_cache=False).logits
        return _backward(logits[0, sample.start - 1 :], ids[0, sample.start :], targets)


def _backward(logits: torch.Tensor, labels: torch.Tensor, targets: float) -> torch.Tensor:
    loss = cross_entropy(logits.float(), labels, reduction="sum") / targets
    loss.backward()
    return loss.detach()
