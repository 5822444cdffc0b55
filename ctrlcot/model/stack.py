"""All that differs between the newest libraries and the paper's, which the image keeps. It imports none of them."""

import atexit
import shutil
import tempfile
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any


def _release(name: str) -> tuple[int, ...]:
    return tuple(map(int, version(name).split(".")[:2]))


# transformers 5.23 renamed the Trainer's argument, and the models' methods with it.
CHECKPOINTING = "activation_checkpointing" if _release("transformers") >= (5, 23) else "gradient_checkpointing"


def hide_short_bars() -> None:
    """transformers 5 draws a bar for every model that it loads or saves, however quickly."""
    from transformers.utils import logging

    if hasattr(logging, "set_tqdm_hook"):
        logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"delay": 5, "leave": False}))


def too_new(folder: Path, config: dict[str, Any]) -> bool:
    """Whether transformers 5 saved this model in a way that 4 cannot read. It would ignore RoPE's settings unsaid."""
    if _release("transformers") >= (5,):
        return False
    from transformers import AutoConfig

    tokenizer = folder / "tokenizer_config.json"
    if tokenizer.exists() and '"TokenizersBackend"' in tokenizer.read_text(encoding="utf-8"):
        return True
    own = config.get("text_config") or config
    if "rope_theta" in own or not own.get("rope_parameters"):
        return False
    taken = AutoConfig.from_pretrained(folder).get_text_config()
    return own["rope_parameters"] != {"rope_theta": getattr(taken, "rope_theta", None), "rope_type": "default"}


def dpo_trainer() -> Any:
    """TRL 0.29's imports a class from the place that it has had only since PyTorch 2.6."""
    from torch.distributed import fsdp

    if not hasattr(fsdp, "FSDPModule"):
        from torch.distributed._composable.fsdp import FSDPModule

        fsdp.FSDPModule = FSDPModule
    from trl import DPOTrainer

    return DPOTrainer


def papers_vllm() -> bool:
    return any(found.version.startswith("0.7.") for found in distributions(name="vllm"))


def vllms_lora_architectures() -> list[str]:
    """Those that `takes_lora` is tested to hold for. To ask vLLM takes too long to do in every stage."""
    families = ["Llama", "Qwen2", "Mistral", "Gemma", "Gemma2", "Granite", "Phi3"]
    families += [] if papers_vllm() else ["Qwen3", "Olmo2", "SmolLM3", "Gemma3"]
    return [f"{family}ForCausalLM" for family in families]


def takes_lora(architecture: str) -> bool:
    """An architecture that vLLM does not list runs on transformers' code, which in 0.7 takes no adapters."""
    from vllm.model_executor.models import ModelRegistry, supports_lora

    listed = ModelRegistry.models.get(architecture)
    return supports_lora(listed.load_model_cls()) if listed else not papers_vllm()


def vllm_arguments() -> dict[str, Any]:
    """vLLM 0.7 would set 4 GB of the host's memory aside.

    And once requests have been pre-empted, its prefix cache can give a prompt another's keys and values (vllm#18957).
    """
    return {"swap_space": 0, "enable_prefix_caching": False} if papers_vllm() else {}


def forestall_vllms_store(device: str, ranks: int) -> None:
    """vLLM 0.7's ranks meet in a TCP store, which listens on every interface. Later releases meet in a file.

    Its driver hands every rank the place to meet, so it is given a file too. A lone rank keeps a group that exists.
    """
    if papers_vllm() and ranks > 1:
        from vllm.executor import mp_distributed_executor

        atexit.register(shutil.rmtree, meeting := tempfile.mkdtemp())
        mp_distributed_executor.get_distributed_init_method = lambda *_: f"file://{meeting}/store"
    elif papers_vllm():
        import torch.distributed as dist

        dist.init_process_group("nccl" if device == "cuda" else "gloo", store=dist.HashStore(), rank=0, world_size=1)
