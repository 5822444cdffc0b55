"""The LoRA routine behind all four kinds of adapter (Table 5), on TRL and PEFT."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import set_seed
from trl import SFTConfig, SFTTrainer

from ctrlcot.core import hardware
from ctrlcot.core.chat import Chat
from ctrlcot.core.config import Recipe, Resources
from ctrlcot.core.cuda import usable_device
from ctrlcot.core.files import atomic, read_json, write_json
from ctrlcot.core.models import Model
from ctrlcot.core.network import load_network
from ctrlcot.training.backward import Backward, Sample
from ctrlcot.training.loop import Checkpoint, plan_steps, planned, trainer_arguments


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
    hardware.use_loopback()
    if on_gpu:
        usable_device()
        torch.cuda.set_device(rank)
    # The ranks meet in a file. The usual TCP store would listen on every interface.
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo", store, rank=rank, world_size=ranks)
    _fit(job)
    torch.distributed.destroy_process_group()


def _fit(job: Job) -> None:
    recipe, (network, layout) = job.recipe, load_network(job.model, job.dtype, training=True)
    steps = plan_steps(job.groups, recipe, job.seed)
    arguments = SFTConfig(
        **trainer_arguments(recipe, len(steps), job.seed, job.folder, network.device.type == "cuda"),
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    set_seed(job.seed)
    trainer = planned(SFTTrainer)(
        model=network,
        args=arguments,
        train_dataset=Dataset.from_dict({"samples": steps}),
        processing_class=Chat(job.model).tokenizer,
        peft_config=LoraConfig(
            r=recipe.rank, lora_alpha=recipe.alpha, target_modules="all-linear", task_type="CAUSAL_LM"
        ),
    )
    backward = Backward(network, layout, job.resources.memory_gb)
    rank, ranks = trainer.accelerator.process_index, trainer.accelerator.num_processes

    def take(step: list[int]) -> torch.Tensor:
        samples = sorted(Sample(*job.samples[index]) for index in step)
        share = samples[rank * len(samples) // ranks : (rank + 1) * len(samples) // ranks]
        return backward(share, sum(len(sample.ids) - sample.start for sample in samples))

    checkpoint = Checkpoint(job.folder / "checkpoint.safetensors", job.resources.checkpoint_seconds, job.label)
    trainer.fit(steps, take, checkpoint)
    if rank == 0:
        write_json(job.folder / "work.json", {"training_seconds": checkpoint.seconds})
        with atomic(job.folder / "adapter") as draft:
            trainer.model.save_pretrained(draft, save_embedding_layers=False)
            (draft / "README.md").unlink(missing_ok=True)
            # PEFT writes a set in arbitrary order, and this machine's path to the weights.
            config = read_json(draft / "adapter_config.json")
            config["target_modules"] = sorted(config["target_modules"])
            write_json(draft / "adapter_config.json", config | {"base_model_name_or_path": job.model.name})
        checkpoint.file.unlink(missing_ok=True)
