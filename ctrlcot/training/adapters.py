"""From examples to an adapter, trained only if the cache does not hold it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ctrlcot.config import Recipe, Resources
from ctrlcot.console import UserError, report_filter
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.store.cache import Cache
from ctrlcot.store.digest import NETWORK_CODE, computed_by, digest, digest_files
from ctrlcot.store.files import read_json
from ctrlcot.store.records import Example


class Trained(NamedTuple):
    adapter: Path
    work: dict[str, float]
    losses: list[float]


def tokenize(
    chat: Chat, examples: Sequence[Example], recipe: Recipe
) -> tuple[list[tuple[list[int], int]], list[list[int]], list[list[int]]]:
    """Each sample's ids and where its target starts, the groups of samples that share steps, and any rejected targets.

    A sample over the limit is left out. Cut short, it would teach the model never to answer.
    """
    if len({example.rejected is None for example in examples}) > 1:
        raise UserError("some samples have a `rejected` target and some have none; train on each kind in turn")
    samples: list[tuple[list[int], int]] = []
    groups, rejected = defaultdict(list), []
    for number, example in enumerate(examples):
        prompt = chat.prompt_ids(example.prompt)
        texts = [text for text in (example.target, example.rejected) if text is not None]
        target, *worse = (chat.target_ids(text, example.prompt.may_think) for text in texts)
        if len(prompt) + max(map(len, [target, *worse])) <= min(recipe.max_length, chat.context):
            groups[example.id if recipe.group_by_problem else str(number)].append(len(samples))
            samples.append((prompt + target, len(prompt)))
            rejected += worse
    remedy = "raise recipe.max_length" if examples else "the method gave no samples"
    report_filter("The length filter", len(samples), len(examples), remedy)
    return samples, list(groups.values()), rejected


def train_adapter(
    chat: Chat, examples: Sequence[Example], recipe: Recipe, dtype: str, seed: int,
    resources: Resources, cache: Cache, label: str, start: Path | None = None,
) -> Trained:  # fmt: skip
    samples, groups, rejected = tokenize(chat, examples, recipe)
    dtype = hardware.resolve_dtype(dtype, chat.model.config)
    modules = [f"training/{name}.py" for name in ("lora", "backward", "loop")] + NETWORK_CODE
    identity = {
        "backbone": chat.model.name,
        "weights": chat.model.fingerprint,
        "samples": digest(samples, groups, rejected),
        "start": start and digest_files(start),
        "recipe": recipe.model_dump(exclude={"max_length", "group_by_problem"}),
        "dtype": dtype,
        "device": hardware.device(),
        "seed": seed,
        **computed_by(modules, ["torch", "transformers", "trl", "peft"]),
    }
    folder = cache.entry("adapters", identity)
    reused = (folder / "adapter").exists()
    if not reused:
        cache.before_computing(folder)
        from ctrlcot.training.lora import Job, fit

        fit(Job(chat.model, samples, groups, recipe, dtype, seed, resources, folder, label, start, rejected))
    tokens = recipe.epochs * sum(len(ids) for ids, _ in samples)
    work = {"samples": len(samples), "training_tokens": tokens, "tokens_trained": 0 if reused else tokens}
    stored = read_json(folder / "work.json")
    return Trained(folder / "adapter", {**work, "training_seconds": stored["training_seconds"]}, stored["losses"])
