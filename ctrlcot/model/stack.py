"""All that differs between the newest libraries and the paper's, which the image keeps."""

from typing import Any

import torch.distributed as dist
from transformers import TrainingArguments
from transformers.utils import logging

# transformers 5.23 renamed the Trainer's argument, and the models' methods with it.
CHECKPOINTING = next(
    name for name in ("activation_checkpointing", "gradient_checkpointing") if hasattr(TrainingArguments, name)
)


def hide_short_bars() -> None:
    """transformers 5 draws a bar for every model that it loads or saves, however quickly."""
    if hasattr(logging, "set_tqdm_hook"):
        logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"delay": 5, "leave": False}))


def dpo_trainer() -> Any:
    """TRL 0.29's imports a class from the place that it has had only since PyTorch 2.6."""
    from torch.distributed import fsdp

    if not hasattr(fsdp, "FSDPModule"):
        from torch.distributed._composable.fsdp import FSDPModule

        fsdp.FSDPModule = FSDPModule
    from trl import DPOTrainer

    return DPOTrainer


def has_papers_vllm() -> bool:
    from vllm import __version__

    return __version__.startswith("0.7.")


def vllm_arguments() -> dict[str, Any]:
    """vLLM 0.7 would set 4 GB of the host's memory aside.

    And once requests have been pre-empted, its prefix cache can give a prompt another's keys and values (vllm#18957).
    """
    return {"swap_space": 0, "enable_prefix_caching": False} if has_papers_vllm() else {}


def forestall_vllms_store(device: str) -> None:
    """Even on one device vLLM 0.7 starts a process group, whose TCP store listens on every interface.

    It keeps a group that exists already, so it is given one that lives in memory. Later releases meet in a file.
    """
    if has_papers_vllm() and not dist.is_initialized():
        dist.init_process_group("nccl" if device == "cuda" else "gloo", store=dist.HashStore(), rank=0, world_size=1)
