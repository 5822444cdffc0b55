"""What adapter and pruner training share: planned steps, one set of arguments, and exact resumption."""

import json
import math
import os
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.utils.data import DataLoader
from transformers import PrinterCallback, TrainerCallback
from transformers.integrations import get_available_reporting_integrations

from ctrlcot.config import Resources, Schedule
from ctrlcot.console import UserError, progress
from ctrlcot.model.hardware import keep_freed_memory, keep_ranks_local
from ctrlcot.model.stack import CHECKPOINTING
from ctrlcot.store.files import atomic


def plan_steps(groups: Sequence[Sequence[int]], schedule: Schedule, seed: int) -> list[list[int]]:
    """The samples of every optimizer step. Groups are shuffled each epoch, and stay together."""
    rng, size = random.Random(seed), schedule.samples_per_step
    steps = []
    for _ in range(schedule.epochs):
        order = [sample for group in rng.sample(groups, len(groups)) for sample in rng.sample(group, len(group))]
        steps += [order[start : start + size] for start in range(0, len(order), size)]
    return steps


def trainer_arguments(
    schedule: Schedule, steps: int, seed: int, folder: Path, on_gpu: bool, resources: Resources
) -> dict[str, Any]:
    """AdamW without weight decay, and clipping at 1: the defaults of the Trainer and of LLaMA-Factory."""
    if absent := set(resources.report_to) - set(installed := get_available_reporting_integrations()):
        raise UserError(f"resources.report_to names `{min(absent)}`; install it, or use one of {installed}")
    if on_gpu:
        keep_ranks_local()
    return {
        "output_dir": str(folder),
        "max_steps": steps,
        "learning_rate": schedule.learning_rate,
        "lr_scheduler_type": schedule.scheduler.replace("constant", "constant_with_warmup"),
        "warmup_steps": math.ceil(schedule.warmup_ratio * steps),
        "optim": "adamw_torch_fused",
        "seed": seed,
        "use_cpu": not on_gpu,
        "bf16": False,  # Each routine casts for itself.
        CHECKPOINTING: False,
        "save_strategy": "no",
        "logging_strategy": "steps" if resources.report_to else "no",
        "logging_steps": 1,
        "report_to": resources.report_to or "none",
        "run_name": os.environ.get("DVC_STAGE"),
        "disable_tqdm": True,
    }


class Checkpoint(TrainerCallback):
    """Saves weights and optimizer state as one safetensors file, and carries on from it.

    The Trainer's own checkpoints are pickles, which transformers refuses to load on PyTorch 2.5.1.
    """

    def __init__(self, file: Path, every_seconds: float, label: str) -> None:
        self.file, self.every_seconds, self.label = file, every_seconds, label
        self.losses: list[float] = []  # of each step so far
        self.earlier_seconds = 0.0
        if file.exists():
            with safe_open(file, "pt") as saved:
                self.losses, self.earlier_seconds = json.loads(saved.metadata()["progress"])
        self.done = len(self.losses)

    @property
    def seconds(self) -> float:
        """Time spent on the steps taken so far, over all sittings."""
        return self.earlier_seconds + monotonic() - self._started

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        optimizer, scheduler = parts["optimizer"], parts["lr_scheduler"]
        if self.done:
            restored = optimizer.state_dict() | {"state": {}}
            with safe_open(self.file, "pt") as saved:
                for key in saved.keys():  # noqa: SIM118
                    index, name = key.split("/")
                    restored["state"].setdefault(int(index), {})[name] = saved.get_tensor(key)
            for index, weight in enumerate(_weights(optimizer)):
                weight.data.copy_(restored["state"][index].pop("weight"))
            optimizer.load_state_dict(restored)
            state.global_step = scheduler.last_epoch = self.done
            for group, base, factor in zip(
                optimizer.param_groups, scheduler.base_lrs, scheduler.lr_lambdas, strict=True
            ):
                group["lr"] = base * factor(self.done)
        self._started = self._saved = monotonic()
        self._bar = progress(
            self.label, args.max_steps if state.is_world_process_zero else self.done, "step", self.done
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._bar.update()
        due = monotonic() - self._saved >= self.every_seconds and state.global_step < args.max_steps
        if due and state.is_world_process_zero:
            optimizer = parts["optimizer"]
            moments = optimizer.state_dict()["state"]
            tensors = {
                f"{index}/{name}": tensor
                for index, weight in enumerate(_weights(optimizer))
                for name, tensor in {"weight": weight.data, **moments.get(index, {})}.items()
            }
            with atomic(self.file) as draft:
                save_file(tensors, draft, {"progress": json.dumps([self.losses, self.seconds])})
            self._saved = monotonic()

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._bar.close()


def _weights(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def planned(trainer_class: Any) -> Any:
    """A Trainer that takes planned steps, and leaves each step's backward passes to `backward`."""

    class Planned(trainer_class):
        def fit(
            self,
            steps: list[list[int]],
            backward: Callable[[list[int]], torch.Tensor],
            checkpoint: Checkpoint,
        ) -> None:
            self._steps, self._backward, self._losses = steps[checkpoint.done :], backward, checkpoint.losses
            if self.args.use_cpu:
                keep_freed_memory()
            self.remove_callback(PrinterCallback)
            self.add_callback(checkpoint)
            self.train()

        def get_train_dataloader(self) -> DataLoader:
            return DataLoader([{"samples": step} for step in self._steps], batch_size=None)

        def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
            self.model.train()
            # Seeded by step, so that dropout after a resume is what it would have been.
            torch.manual_seed(self.args.seed * 1_000_003 + self.state.global_step)
            loss = self._backward(inputs["samples"])
            if self.accelerator.num_processes > 1:
                loss = self._sum_over_ranks(loss)
            if not torch.isfinite(loss):
                raise UserError(f"the loss is {loss} at step {self.state.global_step + 1}; lower learning_rate")
            self._losses.append(loss.item())
            return loss

        def _sum_over_ranks(self, loss: torch.Tensor) -> torch.Tensor:
            weights = _weights(self.optimizer)
            parts = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
            total = self.accelerator.reduce(torch.cat([*(part.flatten() for part in parts), loss[None]]), "sum")
            for weight, gradient in zip(weights, total[:-1].split([w.numel() for w in weights]), strict=True):
                weight.grad = gradient.view_as(weight)
            return total[-1]

    return Planned
