"""What training and generation really take on a GPU, beside what `memory_gb` and the memory check allow them."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import inputs
from benchmarks.measure import Rows
from benchmarks.train import TABLE_5
from ctrlcot.commands.probe import isolated
from ctrlcot.config import Resources
from ctrlcot.engines.base import Request, Setup
from ctrlcot.engines.local import LocalEngine
from ctrlcot.model import fit, hardware
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model

MEMORY_GB = 6.0


def _peaks(model: Model) -> Rows:
    import torch

    from ctrlcot.training import lora

    text = inputs.RandomText(model.config["vocab_size"], 1)

    def train(resources: Resources) -> None:
        """Ordinary samples, and then ones of 2,048 tokens."""
        samples = [(text.prompt() + text.output(), 64) for _ in range(16)] + [(text.ids(2048), 128) for _ in range(2)]
        groups = [[index] for index in range(len(samples))]
        with tempfile.TemporaryDirectory() as folder:
            lora.fit(lora.Job(model, samples, groups, TABLE_5, "bfloat16", 0, resources, Path(folder), "Training"))

    def generate(resources: Resources) -> None:
        requests = [Request(text.prompt() + text.ids(200), 16, seed) for seed in range(400)]
        list(LocalEngine(Setup(Chat(model), None, "bfloat16", resources)).generate(requests))

    def peak_gb(work: Callable[[Resources], None], resources: Resources, card: float | None = None) -> float:
        """With `card`, the rest of the GPU is taken up, so that work that needs more fails."""
        hardware.free_unused()
        ballast = torch.empty(int(torch.cuda.mem_get_info()[1] - card) if card else 0, dtype=torch.uint8, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        work(resources)
        return round((torch.cuda.max_memory_reserved() - ballast.nbytes) / hardware.GB, 1)

    weights, least = 2 * model.parameters() / hardware.GB, fit.memory_needed(model, "bfloat16")
    return {
        f"memory_gpu_{work.__name__}": {
            "weights_gb": round(weights, 1),
            "memory_gb": MEMORY_GB,
            "peak_gb": peak_gb(work, Resources(memory_gb=MEMORY_GB)),
            "least_card_gb": round(least / hardware.GB, 1),
            "peak_gb_on_that_card": peak_gb(work, Resources(), least),
            "peak_gb_on_24_gb": peak_gb(work, Resources(), 24 * hardware.GB),
        }
        for work in (train, generate)
    }


def on_gpu() -> Rows:
    return isolated(_peaks, inputs.random_qwen(inputs.QWEN_7B))[0]
