import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.core import digest, prompts
from ctrlcot.core.chat import Chat
from ctrlcot.core.errors import UserError
from ctrlcot.core.models import Model
from ctrlcot.core.network import Tree, packable, passes
from ctrlcot.core.records import Prompt
from ctrlcot.engines import decoder
from tests.conftest import SMOL
from tests.reference import CAPS, PROMPTS, greedy, opened, random_adapter


@pytest.mark.parametrize("family", ["qwen2", "llama", "qwen3", "gpt_neox"])
def test_outputs_are_greedy_whatever_the_generation_config_and_the_batch(backbone, family):
    chat = backbone(family)
    # Any of several stop ids ends a row, so some that the model does write are made stop ids.
    chat.stop_ids |= {max((ids for ids, _ in greedy(chat)), key=lambda ids: len(set(ids)))[-1]}
    wanted = greedy(chat)
    assert {stopped for _, stopped in wanted} == {True, False}
    for size in (1, 11):
        assert opened(chat, batch_size=size).generate(PROMPTS, CAPS, "") == wanted


@pytest.mark.parametrize("family", ["qwen2", "llama", "gpt_neox"])
def test_an_adapter_gives_what_peft_gives(backbone, family, tmp_path):
    chat = backbone(family)
    adapter = random_adapter(chat, tmp_path, 0)
    outputs = opened(chat, adapter).generate(PROMPTS, CAPS, "")
    assert outputs == greedy(chat, adapter=adapter) != greedy(chat)


@pytest.mark.parametrize("family", ["qwen2", "gpt_neox"])
def test_a_sample_follows_from_its_seed_and_not_from_its_batch(backbone, family, cache):
    chat, given, seeds = backbone(family), PROMPTS[:1] * 4, [None, 1, 2, 1]
    together = opened(chat, cache=cache).generate(given, [8] * 4, "", seeds)
    assert together == opened(chat, batch_size=1).generate(given, [8] * 4, "", seeds)
    assert greedy(chat, given[:1], [8]) == together[:1] and together[0] != together[1] == together[3] != together[2]


def test_samples_follow_the_tempered_distribution():
    logits = torch.tensor([0.0, 1.0, -torch.inf, 0.5])
    tokens = decoder._choose(logits.repeat(4000, 1), range(4000), [0] * 4000)
    torch.testing.assert_close(tokens.bincount() / 4000, (logits / 0.7).softmax(-1), atol=0.02, rtol=0)


def test_in_bfloat16_the_weights_load_as_such_and_the_adapter_stays_unmerged(taught, tmp_path):
    chat = Chat(Model(str(taught)))
    generator = opened(chat, random_adapter(chat, tmp_path, 0), decoding={"dtype": "bfloat16"})
    assert len(generator.generate(PROMPTS, CAPS, "")) == len(PROMPTS)
    assert generator.engine.network.dtype == torch.bfloat16
    assert any("lora_A" in name for name, _ in generator.engine.network.named_parameters())
    plain = opened(chat, decoding={"dtype": "bfloat16"}).generate(PROMPTS[:1], [60], "")
    assert chat.decode(plain[0].ids).endswith("So the sum is 7.")


def test_a_real_model_gives_the_same_tokens_as_transformers():
    chat = Chat(Model(SMOL))
    given = [prompts.plain("What is 2 + 3?"), prompts.with_budget("What is 2 + 3?", 9)]
    assert opened(chat).generate(given, [6, 4], "") == greedy(chat, given, [6, 4])


def test_the_memory_budget_bounds_the_cache(backbone, monkeypatch):
    sizes, admit = [], decoder._Batch.admit
    monkeypatch.setattr(
        decoder._Batch, "admit", lambda batch, rows: (sizes.append(batch.cache.nbytes), admit(batch, rows))
    )
    chat = backbone("qwen2")
    assert opened(chat, memory_gb=2**-11).generate(PROMPTS, CAPS, "") == greedy(chat)
    assert len(sizes) > 3 and max(sizes) <= 2**19


def test_attention_that_we_do_not_reproduce_goes_through_the_models_own_code():
    assert packable({"model_type": "qwen2", "use_sliding_window": False, "sliding_window": 4096})
    assert not packable({"model_type": "qwen2", "use_sliding_window": True})
    assert not packable({"model_type": "llama", "rope_scaling": {"type": "dynamic"}})
    assert not packable({"model_type": "gemma2"})


def test_a_prompt_beyond_the_context_is_refused_before_the_model_loads(backbone):
    generator = opened(backbone("qwen2"))
    with pytest.raises(UserError, match="reads 1024"):
        generator.generate([Prompt("z" * 2000)], [5], "")
    assert "network" not in vars(generator.engine)


sequences = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=12).map(sorted)


@given(sequences)
def test_a_tree_holds_each_prefix_once_and_gives_every_sequence_back(rows):
    tree = Tree(rows, torch.device("cpu"))
    tokens = tree.inputs["input_ids"][0].tolist()
    assert [[tokens[node] for node in path] for path in tree.paths] == rows
    assert len(tokens) == len({tuple(row[: end + 1]) for row in rows for end in range(len(row))})


@given(sequences, st.integers(1, 20))
def test_passes_cover_every_sequence_within_the_limit(rows, limit):
    runs = [rows[run] for run in passes(rows, limit)]
    assert [row for run in runs for row in run] == rows
    assert all(len(run) == 1 or Tree(run, torch.device("cpu")).inputs["input_ids"].numel() <= limit for run in runs)


def generated(generator, given=PROMPTS, caps=CAPS):
    generator.generate(given, caps, "")
    return generator.work["rows_generated"]


def test_only_new_rows_are_generated_and_a_full_cache_loads_no_model(backbone, cache):
    chat = backbone("qwen2")
    assert generated(opened(chat, cache=cache), PROMPTS[:5], CAPS[:5]) == 5
    assert generated(opened(chat, cache=cache, batch_size=3)) == len(PROMPTS) - 5
    warm = opened(chat, cache=cache)
    assert warm.generate(PROMPTS, CAPS, "") == greedy(chat)
    assert "network" not in vars(warm.engine)


def test_a_lower_cap_is_served_from_the_cache_and_a_higher_one_is_not(backbone, cache):
    chat, prompt = backbone("qwen2"), PROMPTS[:1]
    generated(opened(chat, cache=cache), prompt, [8])
    for cap, rows in [(4, 0), (12, 1), (10, 0)]:
        generator = opened(chat, cache=cache)
        assert generator.generate(prompt, [cap], "") == greedy(chat, prompt, [cap])
        assert generator.work["rows_generated"] == rows


def test_rows_that_finished_before_a_crash_are_kept_even_behind_a_torn_line(backbone, cache, monkeypatch):
    chat, decode = backbone("qwen2"), decoder.decode

    def crashing(*arguments):
        yield from [row for row, _ in zip(decode(*arguments), range(7), strict=False)]
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(decoder, "decode", crashing)
        generated(opened(chat, cache=cache))
    (segment,) = cache.root.rglob("*.rows")
    segment.write_bytes(segment.read_bytes()[:-4])
    resumed = opened(chat, cache=cache)
    assert resumed.generate(PROMPTS, CAPS, "") == greedy(chat)
    assert resumed.work["rows_generated"] == len(PROMPTS) - 6


def test_whatever_shapes_an_output_is_in_its_key_and_comments_are_not(backbone, cache, tmp_path, monkeypatch):
    original = backbone("qwen2").model.folder
    folder = shutil.copytree(original, tmp_path / "model")
    package = shutil.copytree(digest.PACKAGE, tmp_path / "package")
    monkeypatch.setattr(digest, "PACKAGE", package)
    monkeypatch.setattr(digest, "digest_module", digest.digest_module.__wrapped__)

    def is_new(adapter=None, **options):
        return bool(generated(opened(Chat(Model(str(folder))), adapter, cache, **options), PROMPTS[:1], [2]))

    def append(file, text):
        file.write_text(file.read_text() + text)

    assert is_new() and not is_new()
    append(package / "engines/decoder.py", "# A comment.\n")
    append(package / "report/table.py", "X = 1\n")
    assert not is_new()
    append(package / "engines/decoder.py", "X = 1\n")
    assert is_new()
    assert is_new(decoding={"dtype": "bfloat16"})
    for seed in (0, 1):
        assert is_new(random_adapter(backbone("qwen2"), tmp_path / "adapter", seed))
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert is_new()
    monkeypatch.setattr(digest, "version", lambda name: "a later release")
    assert is_new()
