"""Whether a model fits this machine."""

from ctrlcot.console import UserError
from ctrlcot.model import hardware
from ctrlcot.model.models import Model

# An estimate of the least that the KV cache, or one checkpointed sample, needs beside the weights.
_HEADROOM = 0.2


def memory_needed(model: Model, dtype: str) -> float:
    """In bytes, on each device. It is 0 if the hub cannot be asked for the model's size."""
    itemsize = 2 if hardware.resolve_dtype(dtype) == "bfloat16" else 4
    return (model.parameters() or 0) * itemsize * (1 + _HEADROOM)


def require_room(model: Model, dtype: str) -> None:
    gpus = hardware.gpus()
    room = min(gpu.memory for gpu in gpus) if gpus else hardware.host_memory()
    if (needed := memory_needed(model, dtype)) > room:
        raise UserError(
            f"`{model.name}` needs about {needed / hardware.GB:.0f} GB, and "
            f"{'the GPU' if gpus else 'this machine, with no GPU,'} has {room / hardware.GB:.0f} GB; "
            "use a smaller backbone (the experiment `paper-7b` fits 24 GB) or a larger GPU"
        )
