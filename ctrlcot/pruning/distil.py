"""Fine-tuning LLMLingua-2 on the teacher's labels (Eq. 17)."""

from collections.abc import Sequence
from pathlib import Path

from ctrlcot.config import Resources, Schedule
from ctrlcot.model import hardware
from ctrlcot.model.models import Model
from ctrlcot.pruning.labels import Labelled
from ctrlcot.pruning.pruner import CODE, LIBRARIES
from ctrlcot.store.cache import Cache
from ctrlcot.store.digest import computed_by, digest
from ctrlcot.store.files import atomic

_IGNORED = -100


def distil(
    stock: Model, rows: Sequence[Labelled], schedule: Schedule, seed: int, resources: Resources, cache: Cache
) -> Path:
    """The folder of the fine-tuned pruner, trained only if the cache does not hold it."""
    identity = {
        "weights": stock.fingerprint,
        "labels": digest([(row.text, row.keep) for row in rows]),
        "schedule": schedule.model_dump(),
        "seed": seed,
        "device": hardware.device(),
        **computed_by([*CODE, "pruning/distil.py", "training/loop.py"], LIBRARIES),
    }
    folder = cache.entry("pruners", identity)
    if not (folder / "model").exists():
        cache.before_computing(folder)
        _fit(stock, rows, schedule, seed, resources, folder)
    return folder / "model"


def _fit(
    stock: Model, rows: Sequence[Labelled], schedule: Schedule, seed: int, resources: Resources, folder: Path
) -> None:
    import torch
    from transformers import Trainer, TrainingArguments

    from ctrlcot.pruning.classifier import NO_WORD, Classifier
    from ctrlcot.training.loop import Checkpoint, plan_steps, planned, trainer_arguments

    classifier = Classifier(stock)
    device = classifier.network.device
    samples = [
        (
            window,
            torch.tensor([_IGNORED if word == NO_WORD else int(row.keep[word]) for word in window.words]),
        )
        for row in rows
        for window in classifier.windows(row.text)
    ]
    steps = plan_steps([[index] for index in range(len(samples))], schedule, seed)

    def take(step: list[int]) -> torch.Tensor:
        windows, labels = zip(*(samples[index] for index in step), strict=True)
        wanted = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=_IGNORED).to(device)
        loss = torch.nn.functional.cross_entropy(classifier.logits(windows).flatten(0, 1), wanted.flatten())
        loss.backward()
        return loss.detach()

    arguments = TrainingArguments(
        **trainer_arguments(schedule, len(steps), seed, folder, device.type == "cuda", resources)
    )
    checkpoint = Checkpoint(folder / "checkpoint.safetensors", resources.checkpoint_seconds, "Pruner")
    planned(Trainer)(model=classifier.network, args=arguments).fit(steps, take, checkpoint)
    with atomic(folder / "model") as draft:
        classifier.network.save_pretrained(draft)
        classifier.tokenizer.save_pretrained(draft)
    checkpoint.file.unlink(missing_ok=True)
