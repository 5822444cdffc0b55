"""What a model takes in memory, and whether that fits this machine. `make bench-gpu` gives the real peaks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ctrlcot.console import UserError
from ctrlcot.model import hardware
from ctrlcot.model.models import Model

# The share of `memory_gb` that logits and other short-lived tensors may take.
SCRATCH_SHARE = 0.25
# CUDA's context and its libraries' workspaces or, on a CPU, the libraries themselves.
OVERHEAD = hardware.GB
# The check is for one sample of this length, which is the paper's largest cap.
_LONGEST = 2048
BYTES_PER_TRAINED_WEIGHT = 16  # itself, its gradient and two moments, in float32


class Sizes(NamedTuple):
    """High estimates, in bytes for each token."""

    layers: int
    layer: int  # what one layer keeps for its backward pass: the MLP's four wide tensors, and the rest
    boundary: int  # one layer's input, which is all that it keeps if it is to be recomputed
    logits: int  # with their copies in float32, for the softmax and its gradient

    @classmethod
    def of(cls, config: Mapping[str, Any], itemsize: int) -> "Sizes":
        config = config.get("text_config") or config

        def size(*names: str) -> int:
            return next((config[name] for name in names if isinstance(config.get(name), int)), 0)

        hidden = size("hidden_size", "n_embd", "d_model")
        wide = size("intermediate_size") or 4 * hidden
        if experts := size("num_experts_per_tok"):
            wide = experts * (size("moe_intermediate_size") or wide)
        layer = itemsize * (4 * wide + 20 * hidden)
        return cls(size("num_hidden_layers", "n_layer"), layer, itemsize * hidden, 16 * size("vocab_size"))


def memory_needed(model: Model, dtype: str) -> float:
    """The least that LoRA training takes on each device, in bytes. Generation takes no more."""
    itemsize = 4 if hardware.resolve_dtype(dtype, model.config) == "float32" else 2
    sizes = Sizes.of(model.config, itemsize)
    recomputed = _LONGEST * (sizes.layers * sizes.boundary + sizes.layer)
    return OVERHEAD + model.parameters() * itemsize + recomputed / (1 - SCRATCH_SHARE)


def pruners_memory(model: Model, samples_per_step: int) -> float:
    """All its weights are trained, in float32, on a step's windows of 512 tokens at once."""
    sizes = Sizes.of(model.config, 4)
    activations = samples_per_step * 512 * sizes.layers * sizes.layer / 2  # Its MLP has two wide tensors, not four.
    return OVERHEAD + model.parameters() * BYTES_PER_TRAINED_WEIGHT + activations


def room() -> float:
    gpus = hardware.gpus()
    return min(gpu.memory for gpu in gpus) if gpus else hardware.host_memory()


def _require_room(model: Model, needed: float, remedy: str) -> None:
    if needed > (found := room()):
        device = "the GPU" if hardware.gpus() else "this machine, with no GPU,"
        raise UserError(
            f"`{model.name}` needs about {needed / hardware.GB:.0f} GB, and "
            f"{device} has {found / hardware.GB:.0f} GB; {remedy}"
        )


def require_backbone_fits(model: Model, dtype: str) -> None:
    remedy = "use a smaller backbone (the experiment `paper-7b` fits 24 GB) or a larger GPU"
    _require_room(model, memory_needed(model, dtype), remedy)


def require_pruner_fits(model: Model, samples_per_step: int) -> None:
    remedy = "lower lpd.schedule.samples_per_step, or use a smaller lpd.pruner"
    _require_room(model, pruners_memory(model, samples_per_step), remedy)
