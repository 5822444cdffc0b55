"""Our LoRA routine against TRL's stock SFTTrainer, for one epoch of a BCR pool."""

import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from benchmarks.measure import Rows, agreeing, row
from ctrlcot import Pruner, task
from ctrlcot.commands.probe import isolated
from ctrlcot.config import Recipe, Resources
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.files import read_json

Sample = tuple[list[int], int]  # ids, and where the target starts
TABLE_5 = Recipe(
    rank=8, alpha=16, learning_rate=5e-5, scheduler="cosine", warmup_ratio=0.1, epochs=1,
    samples_per_step=8, max_length=4096, group_by_problem=False,
)  # fmt: skip
PAPERS, SINGLY = "batch 1 × 8, checkpointing", "batch 1 × 8"
# Samples in a pass, and checkpointing. With several in a pass, the pool is sorted by length, which leaves the least
# padding. Packing is not among the settings: without FlashAttention, packed samples attend to each other.
STOCK = {
    PAPERS: (1, True),
    SINGLY: (1, False),
    "batch 2 × 4, sorted by length": (2, False),
    "batch 8, sorted by length": (8, False),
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


def _fit(work: Work, folder: Path) -> float:
    from ctrlcot.training.lora import Job, fit

    owners = [number for number, own in enumerate(work.problems) for _ in own]
    groups = [list(own) for _, own in groupby(range(len(owners)), owners.__getitem__)]
    fit(Job(work.model, work.samples, groups, TABLE_5, work.dtype, 0, Resources(), folder, "Ours"))
    return read_json(folder / "work.json")["training_seconds"]


def _ours(work: Work, folder: Path) -> tuple[Outcome, float]:
    """Also the loss before training."""
    from peft import PeftModel

    seconds, network = _fit(work, folder), _network(work)
    before = _held_out_loss(network, work)
    return Outcome(seconds, _held_out_loss(PeftModel.from_pretrained(network, folder / "adapter"), work)), before


def _stock(work: Work, setting: str, folder: Path) -> Outcome:
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import set_seed
    from trl import SFTConfig, SFTTrainer

    from ctrlcot.model.stack import CHECKPOINTING
    from ctrlcot.training.loop import plan_steps, trainer_arguments

    (batch, checkpointing), samples = STOCK[setting], work.samples
    steps = plan_steps([[index] for index in range(len(samples))], TABLE_5, 0)
    ordered = [samples[index] for step in steps for index in step]
    if batch > 1:
        ordered.sort(key=lambda sample: -len(sample[0]))

    class Ordered(SFTTrainer):
        """One at a time, it takes the samples in our order, so that both sides should reach the same adapter."""

        def _get_train_sampler(self, *_: Any) -> Any:
            return torch.utils.data.SequentialSampler(ordered)

    arguments = trainer_arguments(TABLE_5, len(steps), 0, folder, hardware.device() == "cuda", Resources()) | {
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


def _compare(name: str, paper: Work, fast: Work, folder: Path, settings: list[str]) -> Rows:
    """In a large pool that is shuffled, a step's samples are of different problems. So they are in `paper`.

    Every stock setting runs on that, and the fastest on `fast` too, where a problem's samples stay together.
    """
    rows = {}
    for suffix, work in {"_paper": paper, "": fast}.items():
        stock = {setting: isolated(_stock, work, setting, folder)[0] for setting in settings}
        settings = [min(stock, key=lambda setting: stock[setting].seconds)]
        (seconds, loss), before = isolated(_ours, work, folder)[0]
        if work is paper:
            alike = stock.get(SINGLY) or stock[PAPERS]
            gap = abs(loss - alike.loss) / (abs(before - alike.loss) if work.dtype == "float32" else before)
            agreeing(1 - gap, 0.98, "the held-out loss")
        tokens = sum(len(ids) for ids, _ in work.samples)
        for against, peer in ({"": settings[0]} | ({"_against_paper": PAPERS} if PAPERS in stock else {})).items():
            rows[name + suffix + against] = row(
                tokens, "tokens", seconds, stock[peer].seconds, peer_name=peer, dtype=work.dtype,
                loss=loss, peer_loss=stock[peer].loss, loss_untrained=before,
                settings={setting: round(tokens / own.seconds, 1) for setting, own in stock.items()},
            )  # fmt: skip
    return rows


def _works(model: Model, dtype: str, pool: list[list[Sample]]) -> tuple[Work, Work]:
    """One sample from each problem, and as many samples from the first problems. The last problem is held out."""
    *problems, held_out = pool
    paper = [[own[number % len(own)]] for number, own in enumerate(problems)]
    fast = problems[: len(problems) // len(problems[0])]
    return Work(model, dtype, paper, held_out[1::4]), Work(model, dtype, fast, held_out[1::4])


def on_cpu() -> Rows:
    """A problem's traces: two by Qwen2.5-7B, and its reference solution at six ratios."""
    chat, problems = Chat(inputs.OLMO), inputs.gsm8k("test")
    traces = zip(*(inputs.traces(f"gsm8k_*tokenskip{ratio}") for ratio in (1.0, 0.5)), strict=True)
    pairs = [(long, short) for long, short in traces if long["index"] >= 800][:17]
    references = [problems[long["index"]].reference for long, _ in pairs]
    cut = Pruner(inputs.STOCK_BASE, inputs.OLMO, False).prune(references, inputs.RATIOS[2:])
    pool = [
        [
            (prompt + chat.target_ids(task.target(text, long["gold"])), len(prompt))
            for text in [long["output"], short["output"], *pruned]
            for prompt in [chat.prompt_ids(task.with_budget(long["question"], chat.count(text)))]
        ]
        for (long, short), pruned in zip(pairs, cut, strict=True)
    ]
    dtype = hardware.resolve_dtype("auto", inputs.OLMO.config)
    # In float32, a batch of 8 takes over 24 GB.
    settings = list(STOCK)[1 : 3 if dtype == "float32" else None]
    with tempfile.TemporaryDirectory() as folder:
        return _compare("train_cpu", *_works(inputs.OLMO, dtype, pool), Path(folder), settings)


def on_gpu(
    shape: dict[str, Any] = inputs.QWEN_7B, count: int = 384, scale: float = 1,
    settings: tuple[str, ...] = (PAPERS, "batch 8, sorted by length"),
) -> Rows:  # fmt: skip
    text = inputs.RandomText(shape["vocab_size"], scale)
    # The four tiers in the proportions of the paper's Table 3, and the shortest of them at each ratio.
    shares = [0.95, 0.84, 0.59, 0.43, *(0.43 * ratio for ratio in inputs.RATIOS)]
    pool = [
        [(tagged + text.output(share), len(tagged)) for share in shares for tagged in [prompt + text.ids(12)]]
        for prompt in (text.prompt() for _ in range(count + 1))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        works = _works(inputs.random_qwen(shape), shape["dtype"], pool)
        return _compare("train_gpu", *works, Path(scratch), list(settings))
