"""Loading a causal LM, and running many sequences through it in one pass with no padding.

Sequences are laid out as a prefix tree, so tokens that they share are embedded, projected and sent
through the MLPs once. Only attention needs whole sequences: it gathers them from the tree, and so no
sequence can see another. This goes through transformers' attention interface; no model is rewritten.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AutoModelForCausalLM

from ctrlcot.core import hardware
from ctrlcot.core.errors import UserError
from ctrlcot.core.models import Model

# Architectures whose attention is plain causal softmax, and which are tested to give the same result
# this way. Any other one runs through its own attention code.
_PACKABLE = {"llama", "qwen2", "qwen3"}


def packable(config: dict[str, Any]) -> bool:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    # These two rescale every position by the longest sequence in the pass.
    length_dependent = rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope")
    return config["model_type"] in _PACKABLE and not config.get("use_sliding_window") and not length_dependent


def _attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: None,
    *, attend: Callable[..., torch.Tensor], scaling: float, **_: Any,
) -> tuple[torch.Tensor, None]:  # fmt: skip
    """Hand a layer's tensors, as (token, head, channel), to the `attend` given to the forward call."""
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return attend(module.layer_idx, query, key, value, scaling)[None], None


AttentionInterface.register("ctrlcot", _attention)


def load_network(model: Model, dtype: str) -> Any:
    attention = {"attn_implementation": "ctrlcot"} if packable(model.config) else {}
    if hardware.device() == "cuda" and not torch.cuda.is_available():
        raise UserError("PyTorch cannot use this GPU; update its driver, or set CUDA_VISIBLE_DEVICES= for the CPU")
    device = torch.cuda.current_device() if hardware.device() == "cuda" else "cpu"
    return AutoModelForCausalLM.from_pretrained(
        model.weights, dtype=getattr(torch, dtype), device_map={"": device},
        use_safetensors=True, trust_remote_code=False, **attention,
    )  # fmt: skip


def spare_memory(device: torch.device, limit_gb: float | None) -> int:
    """Bytes for caches or activations. On a CPU it does not vary with load, so neither do results."""
    if limit_gb:
        return int(limit_gb * hardware.GB)
    if device.type != "cuda":
        return min(4 * hardware.GB, hardware.host_memory() // 4)
    torch.cuda.empty_cache()
    return max(0, int(0.85 * torch.cuda.mem_get_info(device)[0]) - hardware.GB)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


class Tree:
    """Sequences as a prefix tree. Each shares with the one before it, so give them sorted."""

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        width = max(map(len, sequences))
        tokens: list[int] = []
        positions: list[int] = []
        owners: list[int] = []
        self.paths: list[list[int]] = []
        for row, sequence in enumerate(sequences):
            shared = shared_length(sequences[row - 1], sequence) if row else 0
            inherited = self.paths[-1][:shared] if row else []
            self.paths.append([*inherited, *range(len(tokens), len(tokens) + len(sequence) - shared)])
            tokens += sequence[shared:]
            positions += range(shared, len(sequence))
            owners += [row] * (len(sequence) - shared)
        self.inputs = {
            "input_ids": torch.tensor([tokens], device=device),
            "position_ids": torch.tensor([positions], device=device),
            "use_cache": False,
        }
        # Padding goes on the right, where causal attention hides it from every real token.
        self._grid = torch.tensor([path + [0] * (width - len(path)) for path in self.paths], device=device)
        self._cells = torch.tensor(owners, device=device) * width + self.inputs["position_ids"][0]

    def unpack(self, nodes: torch.Tensor) -> torch.Tensor:
        """From (token, head, channel) to (sequence, head, position, channel)."""
        return nodes.index_select(0, self._grid.flatten()).unflatten(0, self._grid.shape).transpose(1, 2)

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float
    ) -> torch.Tensor:
        groups = query.shape[1] // key.shape[1]
        # PyTorch 2.5 has fused grouped-query kernels for few devices, so the heads are repeated.
        key, value = (tensor.repeat_interleave(groups, dim=1) for tensor in (key, value))
        whole = scaled_dot_product_attention(
            self.unpack(query), self.unpack(key), self.unpack(value), is_causal=True, scale=scale
        )
        return whole.transpose(1, 2).flatten(0, 1).index_select(0, self._cells)


def passes(sequences: Sequence[Sequence[int]], limit: int) -> list[slice]:
    """Cut sorted sequences into runs whose trees hold `limit` tokens at most, or a single sequence."""
    runs = []
    start = tokens = width = 0
    for row, sequence in enumerate(sequences):
        tokens += len(sequence) - (shared_length(sequences[row - 1], sequence) if row > start else 0)
        width = max(width, len(sequence))
        # An unpacked position takes about a quarter of the memory that a token of the tree takes.
        if row > start and max(tokens, (row - start + 1) * width // 4) > limit:
            runs.append(slice(start, row))
            start, tokens, width = row, len(sequence), len(sequence)
    return [*runs, slice(start, len(sequences))] if sequences else []
