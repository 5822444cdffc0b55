import gc
import weakref

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrlcot import Reasoner, task
from ctrlcot.config import Decoding, Resources
from ctrlcot.console import UserError
from ctrlcot.engines import decoder
from ctrlcot.engines.bags import Bags
from ctrlcot.engines.base import Request
from ctrlcot.engines.pages import PAGE, Pages
from ctrlcot.engines.sampling import choose
from ctrlcot.model.attention import Layout, Rule
from ctrlcot.model.chat import Chat
from ctrlcot.model.fit import SCRATCH_SHARE
from ctrlcot.model.models import Model
from ctrlcot.model.tree import Tree, passes
from ctrlcot.task import Prompt
from tests import tiny
from tests.conftest import SMOL
from tests.reference import CAPS, PROMPTS, greedy, opened, random_adapter

# What makes room for one page of the tiny Qwen2: keys and values, layers, channels, tokens and bytes, beside scratch.
PAGE_GB = 2 * 2 * 32 * PAGE * 4.001 / 2**30 / (1 - SCRATCH_SHARE)


def passes_of(generator):
    """How many tokens each later pass through the model holds."""
    sizes = []
    embedding = generator.engine.loaded[0].get_input_embeddings()
    embedding.register_forward_hook(lambda _, given, __: sizes.append(given[0].numel()))
    return sizes


@pytest.mark.parametrize("family", [*tiny.FAST, tiny.SLOW])
def test_outputs_are_greedy_whatever_the_generation_config_and_the_batch(backbone, family, capsys):
    chat = backbone(family, "bfloat16")
    # Any of several stop ids ends a row, so some that the model does write are made stop ids.
    stop = max((ids for ids, _ in greedy(chat, PROMPTS[:4], CAPS[:4])), key=lambda ids: len(set(ids)))[-1]
    chat.stop_ids |= {stop}
    wanted = greedy(chat)
    assert {stopped for _, stopped in wanted} == {True, False}
    for size in (1, 11):
        generator = opened(chat, batch_size=size)
        assert generator.generate(PROMPTS, CAPS, "") == wanted
    assert bool(generator.engine.loaded[1]) == (family != tiny.SLOW)
    assert ("slower" in capsys.readouterr().err) == (family in (tiny.SLOW, "phi3"))


@pytest.mark.parametrize("family", ["qwen2", "llama", tiny.SLOW])
def test_an_adapter_gives_what_peft_gives(backbone, family, tmp_path):
    chat = backbone(family)
    adapter = random_adapter(chat, tmp_path, 0)
    outputs = opened(chat, adapter).generate(PROMPTS, CAPS, "")
    assert outputs == greedy(chat, adapter=adapter) != greedy(chat)


@pytest.mark.parametrize("family", ["qwen2", tiny.SLOW])
def test_a_sample_follows_from_its_seed_and_not_from_its_batch(backbone, family, cache):
    chat, given, seeds = backbone(family), PROMPTS[:1] * 4, [None, 1, 2, 1]
    together = opened(chat, cache=cache).generate(given, [8] * 4, "", seeds)
    assert together == opened(chat, batch_size=1).generate(given, [8] * 4, "", seeds)
    assert greedy(chat, given[:1], [8]) == together[:1] and together[0] != together[1] == together[3] != together[2]


@pytest.mark.parametrize("temperature", [0.7, 1.6])
def test_samples_follow_the_tempered_distribution(temperature):
    logits = torch.tensor([0.0, 1.0, -torch.inf, 0.5])
    tokens = torch.tensor(choose(logits.repeat(4000, 1), range(4000), [0] * 4000, temperature))
    torch.testing.assert_close(tokens.bincount() / 4000, (logits / temperature).softmax(-1), atol=0.02, rtol=0)


def test_logits_that_are_not_numbers_stop_the_run():
    with pytest.raises(UserError, match="not finite"):
        choose(torch.tensor([[0.0, 1.0], [torch.nan, 1.0]]), [None, None], [0, 0], 1)


def test_in_bfloat16_the_weights_load_as_such_and_the_adapter_stays_unmerged(taught, tmp_path):
    chat = Chat(Model(str(taught)))
    generator = opened(chat, random_adapter(chat, tmp_path, 0), decoding={"dtype": "bfloat16"})
    assert len(generator.generate(PROMPTS, CAPS, "")) == len(PROMPTS)
    network, _ = generator.engine.loaded
    assert network.dtype == torch.bfloat16
    assert any("lora_A" in name for name, _ in network.named_parameters())
    plain = opened(chat, decoding={"dtype": "bfloat16"}).generate(PROMPTS[:1], [60], "")
    assert chat.decode(plain[0].ids).endswith("So the sum is 7.")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("bias", "softcap"), [(0, None), (400, None), (8, 20.0)])
@pytest.mark.parametrize("table", [[[1, 2], [3, 4]], [[1, 2], [1, 4]]])
def test_16_bit_pages_keep_the_small_part_of_a_huge_score(dtype, bias, softcap, table):
    """In Qwen2's first layer, a few channels of every query and key are in the hundreds."""
    torch.manual_seed(0)
    query, key, value = (torch.randn(*rows, 64).to(dtype) for rows in [(2, 4), (5, PAGE, 2), (5, PAGE, 2)])
    query[..., :2] = key[..., :2] = bias
    pages, rule = Pages(Layout(1, 2, 64, 0), dtype, query.device, 4, 2**30, centred=True), Rule(0.3, None, softcap, 0)
    pages.write(0, torch.arange(5), key, value)
    table = torch.tensor(table)
    keys, values = (part[table].flatten(1, 2).repeat_interleave(2, 2).double() for part in (key, value))
    shares = rule.capped(torch.einsum("rhc,rthc->rht", query.double(), keys) * rule.scale).softmax(-1)
    wanted = torch.einsum("rht,rthc->rhc", shares, values)
    found = Bags(pages, table, torch.tensor([2 * PAGE - 1] * 2))(0, query, rule)
    assert torch.dist(found, wanted) < 0.01 * wanted.norm()
    torch.testing.assert_close(pages.read(0, torch.arange(5))[0], key.flatten(0, 1), atol=1e-3, rtol=1e-3)


def test_a_real_model_gives_the_same_tokens_as_transformers():
    chat = Chat(Model(SMOL))
    given = [task.plain("What is 2 + 3?"), task.with_budget("What is 2 + 3?", 9)]
    assert opened(chat).generate(given, [6, 4], "") == greedy(chat, given, [6, 4])


def test_a_shared_prefix_and_a_prompt_that_is_sampled_again_are_computed_once(backbone):
    """With 6 rows at a time, the examples and some of the prompts outlive the rows that brought them."""
    generator, examples = opened(backbone("qwen2"), batch_size=6), list(range(10, 210))
    requests = [Request([*examples, *[300 + n] * 20], 1, seed) for n in range(5) for seed in range(8)]
    sizes = passes_of(generator)
    assert len(dict(generator.engine.generate(requests))) == 40
    # A pass that starts with a prompt from the pass before needs that prompt's last token again.
    assert 200 + 5 * 20 <= sum(sizes) < 200 + 5 * 20 + len(sizes) == 307


def test_a_high_cap_neither_shrinks_the_batch_nor_takes_memory(taught):
    generator = opened(Chat(Model(str(taught))), batch_size=len(PROMPTS), memory_gb=12 * len(PROMPTS) * PAGE_GB)
    sizes = passes_of(generator)
    assert all(stopped for _, stopped in generator.generate(PROMPTS, [900] * len(PROMPTS), ""))
    assert len(PROMPTS) in sizes
    before = psutil.Process().memory_info().rss
    pages = Pages(generator.engine.loaded[1], torch.float32, torch.device("cpu"), 2**16, 2**40)
    assert psutil.Process().memory_info().rss - before < pages.keys.nbytes / 10


@pytest.fixture(scope="module")
def endless(backbone):
    generator = opened(backbone("qwen2"))
    generator.chat.stop_ids = frozenset()
    return generator


stems = st.sampled_from([[], [5] * PAGE, [5] * (PAGE + 9), [5] * 7 + [6] * 2 * PAGE])
asked = st.builds(list.__add__, stems, st.lists(st.integers(5, 7), max_size=3)).filter(bool)
requests = st.builds(Request, asked, st.sampled_from([1, 3, 40, 70]), st.none() | st.integers(0, 1))


@settings(max_examples=20)
@given(st.lists(requests, min_size=2, max_size=7), st.integers(6, 12), st.integers(2, 7))
def test_sharing_and_running_out_of_pages_change_no_output(endless, requests, pages, rows):
    (network, layout), setup = endless.engine.loaded, endless.setup
    alone = [next(decoder.decode(network, layout, setup, [request]))[1] for request in requests]
    tight = opened(setup.chat, batch_size=rows, memory_gb=pages * PAGE_GB).setup
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoder, "_EXPECTED", 1)
        assert sorted(decoder.decode(network, layout, tight, requests)) == list(enumerate(alone))


def test_rows_that_outgrow_the_memory_wait_and_one_that_alone_does_is_refused(endless, monkeypatch):
    monkeypatch.setattr(decoder, "_EXPECTED", 1)
    generator = opened(endless.chat, batch_size=3, memory_gb=7 * PAGE_GB)
    requests = [Request([n] * 20, 100) for n in (5, 6, 7)]
    sizes = passes_of(generator)
    assert dict(generator.engine.generate(requests)) == dict(endless.engine.generate(requests))
    assert 3 in sizes and max(sizes[1:]) > 2 * PAGE
    with pytest.raises(UserError, match=r"holds 192 tokens.*memory_gb"):
        list(generator.engine.generate([Request([5] * 20, 300)]))


def test_a_prompt_beyond_the_context_is_refused_before_the_model_loads(backbone):
    generator = opened(backbone("qwen2"))
    with pytest.raises(UserError, match="reads 1024"):
        generator.generate([Prompt("z" * 2000)], [5], "")
    assert "loaded" not in vars(generator.engine)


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


def test_a_model_that_is_no_longer_used_is_gone_before_the_next_one_loads(backbone, tmp_path):
    chat = backbone("qwen2")
    reasoner = Reasoner(chat, {"bfr": random_adapter(chat, tmp_path, 0)}, Decoding(dtype="float32"), Resources())
    gc.disable()
    try:
        reasoner.solve(["How many?"], max_new_tokens=2)
        modules = [weakref.ref(module) for module in reasoner._open[1].engine.loaded[0].modules()]
        reasoner.recover(["How many?"], ["7"], max_new_tokens=2)
        assert not any(module() for module in modules)
    finally:
        gc.enable()
