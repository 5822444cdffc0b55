"""The LoRA routine behind every adapter (Table 5), on TRL and PEFT."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel
from transformers import set_seed
from trl import DPOConfig, SFTConfig, SFTTrainer

from ctrlcot.config import Recipe, Resources
from ctrlcot.console import UserError
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.model.cuda import usable_device
from ctrlcot.model.models import Model
from ctrlcot.model.network import load_network, read_network
from ctrlcot.model.stack import CHECKPOINTING, dpo_trainer
from ctrlcot.store.files import atomic, read_json, write_json
from ctrlcot.training.backward import Backward, Sample
from ctrlcot.training.loop import Checkpoint, plan_steps, planned, trainer_arguments

Take = Callable[[list[int], float], torch.Tensor]  # the backward passes of one step with its loss scaled, and that loss
_FLOAT16_SCALE = 2.0**12


@dataclass(frozen=True)
class Job:
    model: Model
    samples: list[tuple[list[int], int]]
    groups: list[list[int]]
    recipe: Recipe
    dtype: str
    seed: int
    resources: Resources
    folder: Path
    label: str
    start: Path | None = None  # an adapter to go on from
    rejected: list[list[int]] | None = None  # for preference training, each sample's worse target


def fit(job: Job) -> None:
    """Train, or carry on training, and leave `adapter/` in the job's folder."""
    if job.resources.gpus_per_stage == 1:
        return _fit(job)
    with tempfile.TemporaryDirectory() as meeting:
        torch.multiprocessing.spawn(_rank, (job, f"file://{meeting}/store"), job.resources.gpus_per_stage)
    return None


def _rank(rank: int, job: Job, store: str) -> None:
    ranks, on_gpu = job.resources.gpus_per_stage, hardware.device() == "cuda"
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "MASTER_ADDR": "127.0.0.1"}
    os.environ |= {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
    hardware.keep_ranks_local()
    if on_gpu:
        usable_device()
        torch.cuda.set_device(rank)
    # The ranks meet in a file. The usual TCP store would listen on every interface.
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo", store, rank=rank, world_size=ranks)
    _fit(job)
    torch.distributed.destroy_process_group()


def _adapted(network: Any, job: Job) -> dict[str, Any]:
    """A trainer's model, with a new adapter or the one that the job starts from."""
    set_seed(job.seed)
    if job.start:
        return {"model": PeftModel.from_pretrained(network, job.start, is_trainable=True)}
    lora = LoraConfig(
        r=job.recipe.rank, lora_alpha=job.recipe.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    return {"model": network, "peft_config": lora}


def _share(trainer: Any, samples: list[Any]) -> list[Any]:
    rank, ranks = trainer.accelerator.process_index, trainer.accelerator.num_processes
    return samples[rank * len(samples) // ranks : (rank + 1) * len(samples) // ranks]


def _supervised(job: Job, arguments: dict[str, Any], common: dict[str, Any]) -> tuple[Any, Take]:
    network, layout = load_network(job.model, job.dtype, training=True)
    config = SFTConfig(**arguments, dataset_kwargs={"skip_prepare_dataset": True})
    trainer = planned(SFTTrainer)(args=config, **_adapted(network, job), **common)
    backward = Backward(network, layout, job.resources.memory_gb)

    def take(step: list[int], scale: float) -> torch.Tensor:
        samples = sorted(Sample(*job.samples[index]) for index in step)
        return backward(_share(trainer, samples), sum(len(sample.ids) - sample.start for sample in samples) / scale)

    return trainer, take


def _by_preference(job: Job, arguments: dict[str, Any], common: dict[str, Any]) -> tuple[Any, Take]:
    """TRL's DPO, one pair in a pass. The reference is the model that training starts from."""

    class Tokenized(dpo_trainer()):  # type: ignore[misc]
        def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
            return dataset

    network = read_network(job.model, getattr(torch, job.dtype), usable_device())
    config = DPOConfig(**arguments | {CHECKPOINTING: network.device.type == "cuda"}, max_length=None)
    trainer = planned(Tokenized)(args=config, **_adapted(network, job), **common)
    pairs = [
        {"prompt_ids": ids[:start], "chosen_ids": ids[start:], "rejected_ids": worse}
        for (ids, start), worse in zip(job.samples, job.rejected or (), strict=True)
    ]

    def take(step: list[int], scale: float) -> torch.Tensor:
        total = torch.zeros((), device=network.device)
        for index in _share(trainer, step):
            batch = {name: ids.to(network.device) for name, ids in trainer.data_collator([pairs[index]]).items()}
            loss = trainer.compute_loss(trainer.model, batch) * scale / len(step)
            loss.backward()
            total += loss.detach()
        return total

    return trainer, take


def within_float16(take: Take, network: Any) -> Callable[[list[int]], torch.Tensor]:
    """float16 rounds small gradients to zero, so the loss is scaled up. A step that then overflows is taken again."""
    scale = _FLOAT16_SCALE

    def scaled(step: list[int]) -> torch.Tensor:
        nonlocal scale
        while scale >= 1:
            loss = take(step, scale)
            gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
            if not gradients:  # With several ranks, a short step leaves some of them no sample.
                return loss
            if torch.stack(torch._foreach_norm(gradients)).isfinite().all():
                torch._foreach_div_(gradients, scale)
                return loss / scale
            network.zero_grad()
            scale /= 4
        raise UserError("this model's gradients pass the range of float16; set decoding.dtype to float32")

    return scaled


def _fit(job: Job) -> None:
    steps = plan_steps(job.groups, job.recipe, job.seed)
    arguments = trainer_arguments(
        job.recipe, len(steps), job.seed, job.folder, hardware.device() == "cuda", job.resources
    )
    common = {"train_dataset": Dataset.from_dict({"samples": steps}), "processing_class": Chat(job.model).tokenizer}
    trainer, take = (_by_preference if job.rejected else _supervised)(job, arguments, common)
    checkpoint = Checkpoint(job.folder / "checkpoint.safetensors", job.resources.checkpoint_seconds, job.label)
    trainer.fit(
        steps, within_float16(take, trainer.model) if job.dtype == "float16" else lambda step: take(step, 1), checkpoint
    )
    if trainer.accelerator.is_main_process:
        write_json(job.folder / "work.json", {"training_seconds": checkpoint.seconds, "losses": checkpoint.losses})
        with atomic(job.folder / "adapter") as draft:
            trainer.model.save_pretrained(draft, selected_adapters=["default"], save_embedding_layers=False)
            (draft / "README.md").unlink(missing_ok=True)
            # PEFT writes a set in arbitrary order, and this machine's path to the weights.
            config = read_json(draft / "adapter_config.json")
            config["target_modules"] = sorted(config["target_modules"])
            write_json(draft / "adapter_config.json", config | {"base_model_name_or_path": job.model.name})
        checkpoint.file.unlink(missing_ok=True)
