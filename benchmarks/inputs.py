"""What the benchmarks work on."""

import os
import random
from pathlib import Path
from typing import Any

import numpy as np

from ctrlcot import task
from ctrlcot.commands.probe import isolated
from ctrlcot.config import DataSource
from ctrlcot.console import UserError
from ctrlcot.data.problems import load_problems
from ctrlcot.data.rows import read_rows
from ctrlcot.model.models import Model
from ctrlcot.store.cache import cache_root
from ctrlcot.store.digest import digest
from ctrlcot.store.files import atomic
from ctrlcot.task import Problem

SMOL = Model("HuggingFaceTB/SmolLM2-135M-Instruct")
OLMO = Model("allenai/OLMo-2-0425-1B-Instruct")
STOCK_BASE = Model("microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank")
RATIOS = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
QWEN_7B = {
    "vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28,
    "num_attention_heads": 28, "num_key_value_heads": 4, "max_position_embeddings": 32768, "dtype": "bfloat16",
}  # fmt: skip
# The least, the deciles and the most of the tokens in 500 public Qwen2.5-7B traces of GSM8K.
_LENGTHS = [133, 187, 211, 235, 252, 274, 295, 322, 347, 384, 512]
_INSTRUCTION_TOKENS = 32


def gsm8k(split: str) -> list[Problem]:
    source = DataSource(hub="openai/gsm8k", configs=["main"], split=split, mirror=f"gsm8k/{split}.jsonl")
    return load_problems(source, "", 0)


def traces(pattern: str) -> list[dict[str, Any]]:
    files = sorted(Path(os.environ.get("CTRLCOT_DATA_DIR", "."), "traces").glob(f"{pattern}.jsonl"))
    if not files:
        raise UserError(f"this row needs $CTRLCOT_DATA_DIR/traces/{pattern}.jsonl; see docs/performance.md")
    return [row.cells | {"output": task.reasoning(row.need("output"))} for file in files for row in read_rows(file)]


def random_qwen(shape: dict[str, Any]) -> Model:
    """Qwen2's architecture with random weights, and a stand-in tokenizer. It is built once, and needs no download."""
    folder = cache_root() / "benchmarks" / digest(shape)
    if not folder.exists():
        with atomic(folder) as draft:
            isolated(_build_qwen, draft, shape)
    return Model(str(folder))


def _build_qwen(folder: Path, shape: dict[str, Any]) -> None:
    import torch
    from tokenizers import Tokenizer, models
    from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen2Config

    from ctrlcot.model import hardware

    with torch.device(hardware.device()):
        config = Qwen2Config(**shape, eos_token_id=0, pad_token_id=0)
        torch.manual_seed(0)
        network = AutoModelForCausalLM.from_config(config, dtype=config.dtype)
    # The stop token's logit is 0, which is never the largest, so each output runs to the length it is given.
    network.get_output_embeddings().weight.data[0] = 0
    network.save_pretrained(folder)
    PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE({"<end>": 0}, [])), eos_token="<end>", pad_token="<end>",
        chat_template="{% for message in messages %}{{ message.content }}<end>{% endfor %}",
    ).save_pretrained(folder)  # fmt: skip


class RandomText:
    """Token ids shaped like GSM8K's prompts and Qwen2.5-7B's outputs."""

    def __init__(self, vocabulary: int, scale: float) -> None:
        self.rng, self.vocabulary, self.scale = random.Random(0), vocabulary, scale
        self.instruction = self.ids(_INSTRUCTION_TOKENS)

    def ids(self, count: float) -> list[int]:
        return self.rng.choices(range(1, self.vocabulary), k=max(1, round(count * self.scale)))

    def prompt(self) -> list[int]:
        return self.instruction + self.ids(self.rng.uniform(30, 95))

    def output(self, share: float = 1) -> list[int]:
        return self.ids(share * float(np.interp(self.rng.uniform(0, 10), range(11), _LENGTHS)))
