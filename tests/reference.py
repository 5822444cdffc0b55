"""Plain transformers and PEFT, to compare our own code with."""

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from ctrlcot.core import prompts
from ctrlcot.core.config import Decoding, Resources
from ctrlcot.engines.generator import Generator
from tests import tiny

PROMPTS = [
    prompt
    for problem in tiny.problems()[::9]
    for prompt in (
        prompts.plain(problem.question),
        prompts.with_budget(problem.question, 5),
        prompts.tier(problem, "Concise"),
    )
]
CAPS = [3 + 7 * index % 20 for index in range(len(PROMPTS))]


def opened(chat, adapter=None, cache=None, decoding=None, **resources):
    settings = Decoding(**{"engine": "transformers", "dtype": "float32"} | (decoding or {}))
    return Generator.open(chat, adapter, settings, Resources(**resources), 64, cache)


@torch.no_grad()
def greedy(chat, given=PROMPTS, caps=CAPS, adapter=None):
    """One prompt at a time, with no cache and no generation config."""
    model = AutoModelForCausalLM.from_pretrained(chat.model.weights, dtype=torch.float32)
    model = PeftModel.from_pretrained(model, adapter) if adapter else model
    results = []
    for prompt, cap in zip(given, caps, strict=True):
        ids, new = chat.prompt_ids(prompt), []
        while len(new) < cap and not chat.stop_ids & set(new):
            new.append(int(model(input_ids=torch.tensor([ids + new])).logits[0, -1].argmax()))
        results.append((new[:-1], True) if new[-1] in chat.stop_ids else (new, False))
    return results


def random_adapter(chat, folder, seed, alpha=8):
    torch.manual_seed(seed)
    config = LoraConfig(lora_alpha=alpha, target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    get_peft_model(AutoModelForCausalLM.from_pretrained(chat.model.weights), config).save_pretrained(folder)
    return folder
