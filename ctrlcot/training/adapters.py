"""From examples to an adapter, trained only if the cache does not hold it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ctrlcot.core import hardware
from ctrlcot.core.cache import Cache
from ctrlcot.core.chat import Chat
from ctrlcot.core.config import Recipe, Resources
from ctrlcot.core.console import report_filter
from ctrlcot.core.digest import NETWORK_CODE, computed_by, digest
from ctrlcot.core.files import read_json
from ctrlcot.core.records import Example


class Trained(NamedTuple):
    adapter: Path
    samples: int
    work: dict[str, float]


def tokenize(
    chat: Chat, examples: Sequence[Example], recipe: Recipe
) -> tuple[list[tuple[list[int], int]], list[list[int]]]:
    """Each sample's ids and where its target starts, and the groups of samples that share steps.

    A sample over the limit is left out. Cut short, it would teach the model never to answer.
    """
    samples: list[tuple[list[int], int]] = []
    groups = defaultdict(list)
    for number, example in enumerate(examples):
        prompt = chat.prompt_ids(example.prompt)
        ids = prompt + chat.target_ids(example.target)
        if len(ids) <= min(recipe.max_length, chat.context):
            groups[example.id if recipe.group_by_problem else str(number)].append(len(samples))
            samples.append((ids, len(prompt)))
    report_filter("The length filter", len(samples), len(examples), "raise recipe.max_length")
    return samples, list(groups.values())


def train_adapter(
    chat: Chat, examples: Sequence[Example], recipe: Recipe, dtype: str, seed: int,
    resources: Resources, cache: Cache, label: str,
) -> Trained:  # fmt: skip
    samples, groups = tokenize(chat, examples, recipe)
    dtype = hardware.resolve_dtype(dtype)
    modules = [f"training/{name}.py" for name in ("lora", "backward", "loop")] + NETWORK_CODE
    identity = {
        "backbone": chat.model.name,
        "weights": chat.model.fingerprint,
        "samples": digest(samples, groups),
        "recipe": recipe.model_dump(exclude={"max_length", "group_by_problem"}),
        "dtype": dtype,
        "device": hardware.device(),
        "seed": seed,
        **computed_by(modules, ["torch", "transformers", "trl", "peft"]),
    }
    folder = cache.entry("adapters", identity)
    reused = (folder / "adapter").exists()
    if not reused:
        from ctrlcot.training.lora import Job, fit

        fit(Job(chat.model, samples, groups, recipe, dtype, seed, resources, folder, label))
    tokens = recipe.epochs * sum(len(ids) for ids, _ in samples)
    work = {"training_tokens": tokens, "tokens_trained": 0 if reused else tokens} | read_json(folder / "work.json")
    return Trained(folder / "adapter", len(samples), work)
