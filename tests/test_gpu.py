"""Our own engine and training on a real GPU, against plain transformers on the CPU. Run with `make test-gpu`."""

from statistics import fmean

import pytest
import torch

from ctrlcot import task
from ctrlcot.engines import decoder
from ctrlcot.engines.base import Request
from ctrlcot.model import hardware
from ctrlcot.pruning.classifier import Classifier
from ctrlcot.store.records import Example
from ctrlcot.training.adapters import tokenize
from tests import tiny
from tests.reference import CAPS, PROMPTS, greedy, opened, our_step, plain, random_adapter, single_passes
from tests.test_training import EXAMPLES, RECIPE, train

pytestmark = pytest.mark.gpu
FAMILIES = [*tiny.FAST, tiny.SLOW]


@pytest.fixture(autouse=True)
def gpu():
    if not hardware.gpus():
        pytest.skip("there is no GPU here")


@pytest.mark.parametrize("family", FAMILIES)
def test_in_float32_the_tokens_are_transformers(backbone, family):
    chat = backbone(family, "bfloat16")
    generator = opened(chat, batch_size=11)
    assert generator.generate(PROMPTS, CAPS, "") == greedy(chat)
    assert generator.engine.loaded[0].device.type == "cuda"


@pytest.mark.parametrize(("family", "dtype"), [*((family, "bfloat16") for family in FAMILIES), ("llama", "float16")])
def test_in_16_bits_every_token_is_the_best_or_ties_with_it(backbone, family, dtype):
    chat = backbone(family, "bfloat16")
    model, outputs = plain(chat), opened(chat, decoding={"dtype": dtype}).generate(PROMPTS, CAPS, "")
    close = []
    for prompt, (new, _) in zip(map(chat.prompt_ids, PROMPTS), outputs, strict=True):
        for at, token in enumerate(new):
            logits = model(input_ids=torch.tensor([prompt + new[:at]])).logits[0, -1]
            close.append(bool(logits.max() - logits[token] < 0.2 * logits.std()))
    # Where a router's scores nearly tie, rounding sends a token to another expert.
    assert fmean(close) >= (0.97 if "moe" in family else 1)


@pytest.mark.parametrize("compiler", [True, False])
def test_an_adapter_gives_what_peft_gives_even_without_a_c_compiler(backbone, compiler, tmp_path, monkeypatch):
    if not compiler:
        monkeypatch.setenv("PATH", "")
    chat = backbone("qwen2")
    adapter = random_adapter(chat, tmp_path, 0)
    assert opened(chat, adapter).generate(PROMPTS, CAPS, "") == greedy(chat, adapter=adapter) != greedy(chat)


def test_sampling_sharing_and_running_out_of_pages_change_no_output(backbone, monkeypatch):
    monkeypatch.setattr(decoder, "_EXPECTED", 1)
    chat = backbone("qwen2")
    chat.stop_ids = frozenset()
    requests = [Request([5] * 40 + [n] * n, 90, seed) for n in range(6, 12) for seed in (None, 1, 2)]
    tight, alone = opened(chat, batch_size=18, memory_gb=2**-10.5).engine, opened(chat, batch_size=1).engine
    found, wanted = dict(tight.generate(requests)), dict(alone.generate(requests))
    for index, request in enumerate(requests):
        gaps = [abs(a - b) for a, b in zip(found[index].ids, wanted[index].ids, strict=True) if a != b]
        # A GPU's rounding varies with the batch, and can move a draw over the border to the next token.
        assert not gaps or (request.seed is not None and gaps[0] == 1)
    assert sum(found[index] != wanted[index] for index in found) <= 2


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_is_that_of_single_passes_on_the_cpu(backbone, family):
    chat = backbone(family, "bfloat16")
    samples = tokenize(chat, [*EXAMPLES[:7], EXAMPLES[0]], RECIPE)[0]
    _, wanted = single_passes(chat, samples)
    torch.testing.assert_close(our_step(chat, samples)[1], wanted, rtol=1e-3, atol=1e-5)
    for memory_gb in (None, 1e-6):
        found = our_step(chat, samples, "bfloat16", memory_gb)[1]
        flat = [torch.cat([part.flatten() for part in each.values()]) for each in (found, wanted)]
        assert torch.dist(*flat) < 0.08 * flat[1].norm()


@pytest.mark.parametrize("older", [False, True])
def test_a_trained_adapter_writes_its_target_and_stops(backbone, cache, older, monkeypatch):
    """Told that the card is a T4, our code takes float16, and neither FlashAttention nor Triton."""
    if older:
        card = hardware.gpus()[0]._replace(capability=7.5)
        monkeypatch.setattr(hardware, "gpus", lambda: [card])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 5))
    chat, example = backbone("qwen2"), Example("1", task.plain("How many?"), "So the sum is 7.")
    trained = train(chat, cache, [example], "auto", epochs=60, learning_rate=2e-2)
    generator = opened(chat, trained.adapter, decoding={"dtype": "auto"})
    (output,) = generator.generate([example.prompt], [30], "")
    assert not older or generator.engine.loaded[0].dtype == torch.float16
    assert (chat.decode(output.ids), output.stopped) == (example.target, True)


def test_the_pruner_scores_as_on_the_cpu(tiny_pruner, monkeypatch):
    on_gpu = Classifier(tiny_pruner)
    scores = dict(on_gpu.score(tiny.STEPS))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert on_gpu.network.device.type == "cuda"
    torch.testing.assert_close(scores, dict(Classifier(tiny_pruner).score(tiny.STEPS)), rtol=0, atol=2e-4)
