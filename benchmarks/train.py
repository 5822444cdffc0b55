"""Our LoRA routine against TRL's stock SFTTrainer, for one epoch of a BCR pool."""

import tempfile
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from benchmarks.measure import Rows, agreeing, row
from ctrlcot import Pruner
from ctrlcot.core import hardware, prompts
from ctrlcot.core.chat import Chat
from ctrlcot.core.config import Recipe, Resources
from ctrlcot.core.files import read_json
from ctrlcot.core.models import Model
from ctrlcot.tools.probe import isolated

Sample = tuple[list[int], int]  # ids, and where the target starts
TABLE_5 = Recipe(
    rank=8, alpha=16, learning_rate=5e-5, scheduler="cosine", warmup_ratio=0.1, epochs=1,
    samples_per_step=8, max_length=4096, group_by_problem=False,
)  # fmt: skip
PAPERS = "batch 1 × 8, checkpointing"
# Samples in a pass, checkpointing, and whether steps are grouped by length. Packing is not among them:
# without FlashAttention, packed samples attend to each other.
STOCK = {
    PAPERS: (1, True, False),
    "batch 1 × 8": (1, False, False),
    "batch 2 × 4": (2, False, False),
    "batch 8": (8, False, False),
    "batch 2 × 4, grouped by length": (2, False, True),
    "batch 8, grouped by length": (8, False, True),
}


@dataclass(frozen=True)
class Work:
    model: Model
    dtype: str
    problems: list[list[Sample]]
    held_out: list[Sample]

    @property
    def samples(self) -> list[Sample]:
        return [sample for own in self.problems for sample in own]


class Outcome(NamedTuple):
    seconds: float  # in the training loop
    loss: float  # on held-out problems


def _network(work: Work) -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(work.model.weights, dtype=work.dtype, device_map=hardware.device())


def _held_out_loss(network: Any, work: Work) -> float:
    import torch

    total = 0.0
    with torch.no_grad():
        for ids, start in work.held_out:
            given = torch.tensor([ids], device=network.device)
            logits = network.eval()(input_ids=given).logits[0, start - 1 : -1].float()
            total += torch.nn.functional.cross_entropy(logits, given[0, start:], reduction="sum").item()
    return total / sum(len(ids) - start for ids, start in work.held_out)


def _untrained(work: Work) -> float:
    return _held_out_loss(_network(work), work)


def _ours(work: Work, fast: bool, folder: Path) -> float:
    from ctrlcot.training.lora import Job, fit

    owners = [number for number, own in enumerate(work.problems) for _ in own]
    groups = [list(own) for _, own in groupby(range(len(owners)), owners.__getitem__ if fast else None)]
    fit(Job(work.model, work.samples, groups, TABLE_5, work.dtype, 0, Resources(), folder, "Ours"))
    return read_json(folder / "work.json")["training_seconds"]


def _adapted_loss(work: Work, folder: Path) -> float:
    from peft import PeftModel

    return _held_out_loss(PeftModel.from_pretrained(_network(work), folder / "adapter"), work)


def _stock(work: Work, setting: str, folder: Path) -> Outcome:
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import set_seed
    from transformers.trainer_pt_utils import LengthGroupedSampler
    from trl import SFTConfig, SFTTrainer

    from ctrlcot.core.stack import CHECKPOINTING
    from ctrlcot.training.loop import plan_steps, trainer_arguments

    (batch, checkpointing, by_length), samples = STOCK[setting], work.samples
    steps = plan_steps([[index] for index in range(len(samples))], TABLE_5, 0)
    ordered = [samples[index] for step in steps for index in step]

    class Ordered(SFTTrainer):
        """It takes the samples in our order, so that both sides should reach the same adapter."""

        def _get_train_sampler(self, *_: Any) -> Any:
            lengths = [len(ids) for ids, _ in ordered]
            return (
                LengthGroupedSampler(8, lengths=lengths) if by_length else torch.utils.data.SequentialSampler(ordered)
            )

    arguments = trainer_arguments(TABLE_5, len(steps), 0, folder, hardware.device() == "cuda") | {
        "per_device_train_batch_size": batch, "gradient_accumulation_steps": 8 // batch, "max_length": None,
        CHECKPOINTING: checkpointing, "bf16": work.dtype == "bfloat16", "completion_only_loss": True,
    }  # fmt: skip
    rows = [
        {"input_ids": ids, "completion_mask": [int(at >= start) for at in range(len(ids))]} for ids, start in ordered
    ]
    network, lora = _network(work), LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    set_seed(0)
    trainer = Ordered(
        network, SFTConfig(**arguments), train_dataset=Dataset.from_list(rows),
        processing_class=Chat(work.model).tokenizer, peft_config=lora,
    )  # fmt: skip
    return Outcome(trainer.train().metrics["train_runtime"], _held_out_loss(trainer.model, work))


def _compare(name: str, large: Work, small: Work, folder: Path, settings: list[str]) -> Rows:
    """Every stock setting runs on the small pool. The fastest, and on a GPU the paper's, runs on the large one."""
    rows, flops = {}, 4 * (large.model.parameters() or 0)
    for suffix, work in {"_small": small, "": large}.items():
        stock = {setting: isolated(_stock, work, setting, folder)[0] for setting in settings}
        best = min(stock, key=lambda setting: stock[setting].seconds)
        tokens, before = sum(len(ids) for ids, _ in work.samples), isolated(_untrained, work)[0]
        for recipe in ("paper", "fast"):
            seconds = isolated(_ours, work, recipe == "fast", folder)[0]
            loss = isolated(_adapted_loss, work, folder)[0]
            if recipe == "paper" and (alike := [own.loss for key, own in stock.items() if not STOCK[key][2]]):
                gap = abs(loss - alike[0]) / (abs(before - alike[0]) if work.dtype == "float32" else before)
                agreeing(1 - gap, 0.98, "the held-out loss")
            facts = {"loss": loss, "loss_untrained": before, "tflops": flops * tokens / seconds / 1e12}
            peers = {"": best} | ({"_against_paper": PAPERS} if PAPERS in stock else {})
            for against, peer in peers.items():
                key = f"{name}{'_paper' * (recipe == 'paper')}{against}{suffix}"
                rows[key] = row(
                    tokens, "tokens", seconds, stock[peer].seconds, peer_name=peer, peer_loss=stock[peer].loss, **facts
                )
        settings = list(dict.fromkeys([best, *([PAPERS] if hardware.gpus() else [])]))
    return rows


def on_cpu() -> Rows:
    """A problem's traces: two by Qwen2.5-7B, and its reference solution at eight ratios."""
    chat, problems = Chat(inputs.SMOL), inputs.gsm8k("test")
    pairs = list(zip(*(inputs.traces(f"gsm8k_*tokenskip{ratio}") for ratio in (1.0, 0.5)), strict=True))[:18]
    references = [problems[long["index"]].reference for long, _ in pairs]
    pool = [
        [
            (prompt + chat.target_ids(prompts.target(text, long["gold"])), len(prompt))
            for text in dict.fromkeys([long["output"], short["output"], *pruned])
            for prompt in [chat.prompt_ids(prompts.with_budget(long["question"], chat.count(text)))]
        ]
        for (long, short), pruned in zip(
            pairs, Pruner(inputs.STOCK_BASE, inputs.SMOL, False).prune(references, inputs.RATIOS), strict=True
        )
    ]
    large = Work(inputs.SMOL, "float32", pool[2:14], [sample for own in pool[14:] for sample in own[::3]])
    with tempfile.TemporaryDirectory() as folder:
        return _compare("train_cpu", large, replace(large, problems=pool[:2]), Path(folder), list(STOCK)[1:])


def _under_24_gb(work: Work, folder: Path) -> float:
    """Train with the rest of the GPU taken up, and give the peak in GB."""
    import torch

    taken = max(0, torch.cuda.mem_get_info()[1] - 24 * hardware.GB)
    ballast = torch.empty(taken, dtype=torch.uint8, device="cuda")
    _ours(work, False, folder)
    return (torch.cuda.max_memory_reserved() - ballast.nbytes) / hardware.GB


def on_gpu(
    shape: dict[str, Any] = inputs.QWEN_7B, counts: tuple[int, int] = (8, 64), scale: float = 1,
    settings: tuple[str, ...] = tuple(STOCK),
) -> Rows:  # fmt: skip
    text = inputs.RandomText(shape["vocab_size"], scale)
    # The four tiers in the proportions of the paper's Table 3, and the shortest of them at each ratio.
    shares = [0.95, 0.84, 0.59, 0.43, *(0.43 * ratio for ratio in inputs.RATIOS)]
    pool = [
        [(tagged + text.output(share), len(tagged)) for share in shares for tagged in [prompt + text.ids(12)]]
        for prompt in (text.prompt() for _ in range(sum(counts) + 1))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = isolated(inputs.random_qwen, folder / "model", shape)[0]
        large = Work(model, shape["dtype"], pool[counts[0] : -1], pool[-1])
        rows = _compare("train_gpu", large, replace(large, problems=pool[: counts[0]]), folder, list(settings))
        if hardware.gpus():
            longest = replace(large, problems=[[(text.ids(2048), 128) for _ in range(16)]])
            rows["train_gpu"]["peak_gb_at_2048_tokens"] = round(isolated(_under_24_gb, longest, folder)[0], 1)
    return rows
