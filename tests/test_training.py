import math
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, TrainerCallback, set_seed
from transformers.integrations import integration_utils
from trl import SFTConfig, SFTTrainer

from ctrlcot import task
from ctrlcot.config import Recipe, Resources, Schedule
from ctrlcot.console import UserError
from ctrlcot.model.tree import passes
from ctrlcot.pruning.distil import distil
from ctrlcot.pruning.labels import align
from ctrlcot.store.cache import Cache
from ctrlcot.store.digest import digest_files
from ctrlcot.store.records import Example
from ctrlcot.training import backward as backward_module
from ctrlcot.training import loop, lora
from ctrlcot.training.adapters import tokenize, train_adapter
from ctrlcot.training.loop import Checkpoint, plan_steps
from tests import tiny
from tests.reference import opened, our_step, single_passes

RECIPE = Recipe(
    rank=8, alpha=16, learning_rate=5e-3, scheduler="cosine", warmup_ratio=0.1, epochs=3, samples_per_step=8,
    max_length=512, group_by_problem=False,
)  # fmt: skip
EXAMPLES = [
    Example(problem.id, task.with_budget(problem.question, steps), " ".join(tiny.STEPS[:steps]))
    for problem in tiny.problems()[::8]
    for steps in (1, 2, 3)
]


def train(chat, cache, examples=EXAMPLES, dtype="float32", resources=None, **changes):
    recipe = RECIPE.model_copy(update=changes)
    return train_adapter(chat, examples, recipe, dtype, 0, resources or Resources(), cache, "")


def weights(adapter):
    return load_file(adapter / "adapter_model.safetensors")


@pytest.mark.parametrize(
    ("family", "stored", "memory_gb"),
    [
        *((family, "bfloat16", None) for family in [*tiny.FAST, tiny.SLOW]),
        ("qwen2", "float32", 0.0025), ("llama", "float32", 1e-6),
    ],
)  # fmt: skip
def test_the_gradient_is_that_of_the_papers_eight_single_passes(backbone, family, stored, memory_gb, monkeypatch):
    """With little memory the step is split into passes. With almost none, activations are recomputed."""
    monkeypatch.setattr(backward_module, "_LOGIT_ROWS", 50)
    chat = backbone(family, stored)
    samples = tokenize(chat, [*EXAMPLES[:7], EXAMPLES[0]], RECIPE)[0]
    (loss, theirs), (our_loss, ours, backward) = (
        single_passes(chat, samples),
        our_step(chat, samples, "float32", memory_gb),
    )
    assert our_loss == pytest.approx(loss, rel=1e-5)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-6)
    assert bool(backward.layout) == (family != tiny.SLOW)
    assert backward.recomputing == (memory_gb == 1e-6)
    assert not memory_gb or len(passes(sorted(ids[:-1] for ids, _ in samples), backward.limit)) > 1


@pytest.mark.parametrize("first_scale", [2.0**12, 2.0**30])
def test_in_float16_the_gradient_survives_and_a_step_that_overflows_is_taken_again(backbone, first_scale, monkeypatch):
    """The loss is made a millionth of itself, as small as the gradients deep in a large model."""
    chat, scales = backbone("qwen2"), []
    samples = tokenize(chat, EXAMPLES[:2], RECIPE)[0]
    shrink = 1e-6 if first_scale < 2**30 else 1
    wanted, backward = our_step(chat, samples, "float32")[1], our_step(chat, samples, "float16")[2]

    def take(_, scale):
        scales.append(scale)
        targets = sum(len(ids) - start for ids, start in samples)
        return backward([backward_module.Sample(*sample) for sample in samples], targets / shrink / scale)

    def error(taken):
        backward.network.zero_grad()
        taken([])
        found = torch.cat([weight.grad.flatten() for weight in backward.network.parameters() if weight.requires_grad])
        right = torch.cat([gradient.flatten() for gradient in wanted.values()]) * shrink
        return torch.dist(found, right) / right.norm()

    monkeypatch.setattr(lora, "_FLOAT16_SCALE", first_scale)
    assert error(lora.within_float16(take, backward.network)) < 0.05
    assert len(scales) > 1 if shrink == 1 else error(lambda step: take(step, 1)) > 0.5
    with pytest.raises(UserError, match="range of float16"):
        lora.within_float16(lambda step, scale: take(step, scale * 1e30), backward.network)([])


def test_in_bfloat16_the_gradient_points_the_same_way(backbone):
    chat, found = backbone("qwen2"), []
    samples = tokenize(chat, EXAMPLES[:8], RECIPE)[0]
    for dtype, memory_gb in [("float32", None), ("bfloat16", None), ("bfloat16", 1e-6)]:
        found.append(
            torch.cat([gradient.flatten() for gradient in our_step(chat, samples, dtype, memory_gb)[1].values()])
        )
    assert all(other.dtype == torch.float32 and torch.cosine_similarity(found[0], other, 0) > 0.99 for other in found)


def test_the_adapter_is_the_one_that_stock_trl_trains_with_table_5s_settings(backbone, cache, tmp_path):
    """One step holds all eight samples, so the two need not shuffle alike."""
    chat = backbone("qwen2")
    ours = weights(train(chat, cache, EXAMPLES[:8], epochs=6).adapter)
    samples = tokenize(chat, EXAMPLES[:8], RECIPE)[0]
    rows = [{"input_ids": ids, "completion_mask": [0] * start + [1] * (len(ids) - start)} for ids, start in samples]
    arguments = SFTConfig(
        str(tmp_path), per_device_train_batch_size=1, gradient_accumulation_steps=8, num_train_epochs=6, bf16=False,
        learning_rate=5e-3, lr_scheduler_type="cosine", warmup_steps=1, completion_only_loss=True, use_cpu=True,
        report_to="none", save_strategy="no", disable_tqdm=True, seed=0,
    )  # fmt: skip
    network = AutoModelForCausalLM.from_pretrained(chat.model.weights)
    set_seed(0)
    lora = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = SFTTrainer(
        network, arguments, train_dataset=Dataset.from_list(rows), processing_class=chat.tokenizer, peft_config=lora
    )
    trainer.train()
    trainer.model.save_pretrained(tmp_path / "theirs")
    torch.testing.assert_close(ours, weights(tmp_path / "theirs"), rtol=0, atol=3e-4)


@pytest.mark.parametrize("family", ["qwen2", "llama", tiny.SLOW])
def test_a_trained_adapter_writes_its_target_and_stops(backbone, family, cache):
    chat, example = backbone(family), Example("1", task.plain("How many?"), "So the sum is 7.")
    trained = train(chat, cache, [example], epochs=60, learning_rate=2e-2)
    (output,) = opened(chat, trained.adapter).generate([example.prompt], [30], "")
    assert (chat.decode(output.ids), output.stopped) == (example.target, True)
    assert sorted(file.name for file in trained.adapter.iterdir()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
    ]


def test_samples_over_the_limit_are_left_out_and_no_others(backbone, cache):
    chat = backbone("qwen2")
    too_long = Example("1", task.plain("z" * 600), "7")
    assert len(tokenize(chat, [too_long, *EXAMPLES * 600], RECIPE)[0]) == 10_800
    with pytest.raises(UserError, match=r"kept 0 of 1.*max_length"):
        train(chat, cache, [too_long])


def test_a_loss_that_blows_up_stops_the_run(backbone, cache):
    with pytest.raises(UserError, match="lower learning_rate"):
        train(backbone("qwen2"), cache, learning_rate=1e30)


@pytest.mark.parametrize("what", ["adapter", "pruner"])
def test_interrupted_training_resumes_to_the_same_bytes(what, backbone, tiny_pruner, tmp_path, monkeypatch):
    resources, steps, on_step_end = Resources(checkpoint_seconds=0), [], Checkpoint.on_step_end

    def run(name):
        if what == "adapter":
            return train(backbone("llama"), Cache(tmp_path / name), resources=resources).adapter
        rows = [align(example.target, "we the") for example in EXAMPLES]
        schedule = Schedule(**RECIPE.model_dump(include=set(Schedule.model_fields)))
        return distil(tiny_pruner, rows, schedule, 0, resources, Cache(tmp_path / name))

    def dying(self, args, state, control, **parts):
        on_step_end(self, args, state, control, **parts)
        steps.append(state.global_step)
        if state.global_step in (2, 7):
            raise KeyboardInterrupt

    undisturbed = digest_files(run("once"))
    monkeypatch.setattr(Checkpoint, "on_step_end", dying)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run("thrice")
    assert {file.suffix for file in (tmp_path / "thrice").rglob("*.*")} == {".json", ".safetensors"}
    assert digest_files(run("thrice")) == digest_files(run("thrice")) == undisturbed
    assert steps == list(range(1, 10))


def test_a_change_of_samples_recipe_or_dtype_trains_anew(backbone, cache):
    chat = backbone("qwen2")
    runs = [{}, {"examples": EXAMPLES[1:]}, {"alpha": 8}, {"group_by_problem": True}, {"dtype": "bfloat16"}]
    assert len({digest_files(train(chat, cache, epochs=1, **changes).adapter) for changes in runs}) == len(runs)
    again = train(chat, cache, epochs=1, resources=Resources(batch_size=3, memory_gb=1.0))
    assert again.work["tokens_trained"] == 0


def test_preference_training_starts_level_with_its_reference_and_learns_to_prefer(backbone, cache):
    chat = backbone("qwen2")
    start = train(chat, cache, epochs=1).adapter
    pairs = [replace(example, rejected="I give up.") for example in EXAMPLES]
    trained = train_adapter(chat, pairs, RECIPE, "float32", 0, Resources(), cache, "", start)
    assert trained.losses[0] == pytest.approx(math.log(2), abs=1e-4) and trained.losses[-1] < 0.5
    assert weights(trained.adapter).keys() == weights(start).keys()
    assert train(chat, cache, pairs).adapter != trained.adapter
    with pytest.raises(UserError, match="train on each kind in turn"):
        train(chat, cache, pairs + EXAMPLES)


def test_training_can_go_on_from_an_adapter(backbone, cache):
    first = train(backbone("qwen2"), cache)
    second = train_adapter(backbone("qwen2"), EXAMPLES, RECIPE, "float32", 0, Resources(), cache, "", first.adapter)
    assert second.losses[0] < 0.9 * first.losses[0]


def test_each_steps_loss_reaches_the_users_tracker(backbone, cache, monkeypatch):
    logged = []

    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs, **parts):
            logged.extend([logs["loss"]] if "loss" in logs else [])

    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "wandb", Tracker)
    with pytest.raises(UserError, match="report_to names `wandb`; install it"):
        train(backbone("qwen2"), cache, resources=Resources(report_to=["wandb"]))
    monkeypatch.setattr(loop, "get_available_reporting_integrations", lambda: ["wandb"])
    losses = train(backbone("qwen2"), cache, resources=Resources(report_to=["wandb"])).losses
    assert len(losses) == 9 and logged == pytest.approx(losses, abs=1e-3)


def test_two_ranks_train_the_adapter_that_one_does(backbone, tmp_path):
    """The last step of each epoch has one sample, so one rank has none."""
    one, two = (
        weights(
            train(
                backbone("qwen2"), Cache(tmp_path / str(n)), EXAMPLES[:17], resources=Resources(gpus_per_stage=n)
            ).adapter
        )
        for n in (1, 2)
    )
    assert max(tensor.abs().max() for name, tensor in one.items() if "lora_B" in name) > 0.01
    torch.testing.assert_close(one, two, rtol=0, atol=3e-4)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(0, 9))
def test_each_epoch_holds_every_sample_once_with_each_group_together(sizes, seed):
    groups = [[(group, member) for member in range(size)] for group, size in enumerate(sizes)]
    steps = plan_steps(groups, RECIPE, seed)
    epoch = [sample for step in steps[: len(steps) // 3] for sample in step]
    assert sorted(epoch) == [sample for group in groups for sample in group]
    assert sum(a[0] != b[0] for a, b in zip(epoch, epoch[1:], strict=False)) == len(groups) - 1  # noqa: RUF007
    assert max(map(len, steps)) <= 8
