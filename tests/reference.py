"""Plain transformers and PEFT, to compare our own code with."""

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from ctrlcot import task
from ctrlcot.config import Decoding, Resources
from ctrlcot.engines.generator import Generator
from ctrlcot.model.network import load_network
from ctrlcot.training.backward import Backward, Sample
from tests import tiny

PROMPTS = [
    prompt
    for problem in tiny.problems()[::9]
    for prompt in (
        task.plain(problem.question),
        task.with_budget(problem.question, 5),
        task.tier(problem, "Concise"),
    )
]
CAPS = [3 + 7 * index % 20 for index in range(len(PROMPTS))]


def opened(chat, adapter=None, cache=None, decoding=None, **resources):
    settings = Decoding(**{"engine": "transformers", "dtype": "float32"} | (decoding or {}))
    return Generator.open(chat, adapter, settings, Resources(**resources), 64, cache)


def plain(chat):
    return AutoModelForCausalLM.from_pretrained(chat.model.weights, dtype=torch.float32, attn_implementation="eager")


@torch.no_grad()
def greedy(chat, given=PROMPTS, caps=CAPS, adapter=None):
    """One prompt at a time, with no cache and no generation config."""
    model = PeftModel.from_pretrained(plain(chat), adapter) if adapter else plain(chat)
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
    get_peft_model(plain(chat), config).save_pretrained(folder)
    return folder


def with_lora(network):
    torch.manual_seed(0)
    return get_peft_model(network, LoraConfig(target_modules="all-linear", init_lora_weights=False)).train()


def gradients(model):
    return {name: weight.grad.cpu() for name, weight in model.named_parameters() if weight.grad is not None}


def single_passes(chat, samples):
    """The loss and gradients of a step, one sample at a time."""
    model, loss, targets = with_lora(plain(chat)), 0, sum(len(ids) - start for ids, start in samples)
    for ids, start in samples:
        logits = model(input_ids=torch.tensor([ids[:-1]])).logits[0, start - 1 :]
        part = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[start:]), reduction="sum") / targets
        part.backward()
        loss += part.item()
    return loss, gradients(model)


def our_step(chat, samples, dtype="float32", memory_gb=None):
    """The same from our routine, and that routine."""
    network, layout = load_network(chat.model, dtype, training=True)
    model = with_lora(network)
    backward = Backward(network, layout, memory_gb)
    loss = backward([Sample(*sample) for sample in samples], sum(len(ids) - start for ids, start in samples))
    return loss.item(), gradients(model), backward
