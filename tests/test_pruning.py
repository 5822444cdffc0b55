import random
import socket
from itertools import pairwise
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.config import LlmLingua, Resources, Schedule
from ctrlcot.console import UserError
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.pruning.classifier import WINDOW, Classifier
from ctrlcot.pruning.distil import distil
from ctrlcot.pruning.labels import align, filter_labels
from ctrlcot.pruning.pruner import Pruner
from ctrlcot.pruning.select import cut
from ctrlcot.pruning.stock import compress, open_compressor
from ctrlcot.pruning.words import join, spans, words
from tests import tiny
from tests.conftest import SMOL, STOCK_BASE, read_jsonl

texts = (
    st.lists(st.sampled_from([*"12.,-=x{} \n\\", "so", r"\frac", "3.14", "é", "日"]), max_size=60).map("".join)
    | st.text()
)
RATIOS = [0.3, 0.5, 0.7, 1.0]


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


@given(texts, st.randoms())
def test_cuts_are_nested_slices_of_the_original(text, rng):
    cuts = cut(text, [rng.random() for _ in spans(text)], RATIOS, len)
    assert cuts[-1] == text
    assert all(is_subsequence("".join(piece.split()), text) for piece in cuts)
    assert all(is_subsequence("".join(less.split()), more) for less, more in pairwise(cuts))
    assert all(piece.strip() for piece in cuts) or not text.strip()


def test_dropping_a_word_never_joins_its_neighbours_or_splits_a_number():
    text = "3-4 is 1,250.75\nof x"
    assert words(text) == ["3", "-", "4", "is", "1,250.75", "of", "x"]
    assert cut(text, [1, 0, 1, 0, 1, 0, 1], [14 / len(text)], len) == ["3 4 1,250.75\nx"]


def test_think_tags_survive_any_ratio(tiny_pruner, backbone, cache):
    text = f"<think>\n{' '.join(tiny.STEPS)}\n</think>\n\nSo the sum is 7."
    ours = cut(text, [0.0 if "think" in word else 1.0 for word in words(text)], [0.05], len)
    stock = compress(tiny_pruner, [(text, 0.3)], backbone("qwen3"), LlmLingua(), cache)
    for pruned in (*ours, *stock):
        assert pruned.startswith("<think>") and "</think>" in pruned and len(pruned) < len(text)


def test_a_long_trace_is_scored_whole_and_alike_in_any_batch(tiny_pruner):
    long, short = " ".join(tiny.STEPS * 90), "So the sum is 7."
    windows = Classifier(tiny_pruner).windows(long)
    assert len(windows) > 3 and max(len(window.ids) for window in windows) <= WINDOW
    assert all(words(long)[window.words[-2]] == "." for window in windows)
    pruner = Pruner(tiny_pruner)
    together = pruner.score([long, "", short, "\u200b"])
    assert len(together[0]) == len(words(long)) and min(together[0]) > 0
    assert together[1] == []
    assert together[2] == pytest.approx(pruner.score([short])[0], abs=2e-4)


def test_real_traces_are_cut_to_the_ratio_in_backbone_tokens(real_data):
    traces = [row["output"] for row in read_jsonl(real_data / "traces/math500_qwen2.5-7b.jsonl")[:4]]
    vocabulary = Vocabulary(Model(SMOL))
    pruned = Pruner(Model(STOCK_BASE)).prune(traces, RATIOS, vocabulary)
    for trace, cuts in zip(traces, pruned, strict=True):
        assert [vocabulary.count(piece) / vocabulary.count(trace) for piece in cuts] == pytest.approx(RATIOS, abs=0.01)


def test_we_rank_words_as_llmlingua_does():
    text = "Janet sells the remaining eggs at the market every day and therefore she earns 18 dollars"
    model = Model(STOCK_BASE)

    class OnePerWord:
        encode = staticmethod(str.split)

    theirs = open_compressor(model, OnePerWord, LlmLingua()).compress_prompt(text, rate=0.5)["compressed_prompt"]
    share = len(theirs.split()) / len(text.split())
    assert cut(text, Pruner(model).score([text])[0], [share], lambda piece: len(piece.split())) == [theirs]


def test_tokenskips_texts_are_the_stock_librarys(backbone, cache):
    model, chat = Model(STOCK_BASE), backbone("qwen2")
    short = "Janet sells the remaining 16 - 3 - 4 = 9 eggs at the market every day, and so she earns 18 dollars."
    texts = [short, " ".join(short.replace("18", str(number)) for number in range(22))]  # The second takes two chunks.
    stock = open_compressor(model, chat, LlmLingua())
    wanted = [stock.compress_prompt(text, rate=0.6)["compressed_prompt"] for text in texts]
    assert compress(model, [(text, 0.6) for text in texts], chat, LlmLingua(), cache) == wanted


def test_llmlingua_works_offline_from_any_path_and_leaves_the_generators_alone(
    tiny_pruner, backbone, cache, monkeypatch
):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went to the network"))
    text, before = " ".join(tiny.STEPS), (random.getstate(), torch.get_rng_state())
    options = LlmLingua(force_tokens=["question"], force_reserve_digit=True, drop_consecutive=True)
    open_compressor(tiny_pruner, backbone("qwen2"), options)
    assert random.getstate() == before[0] and torch.equal(torch.get_rng_state(), before[1])
    half, whole = compress(tiny_pruner, [(text, 0.5), (text, 1.0)], backbone("qwen2"), options, cache)
    assert whole == text and "question" in half and len(half) < 0.8 * len(text)


def test_a_model_that_is_no_pruner_is_refused(backbone):
    with pytest.raises(UserError, match="not a token classifier"):
        Pruner(backbone("qwen2").model).score(["text"])


@given(texts, st.randoms())
def test_a_teacher_that_only_deletes_is_aligned_without_fault(text, rng):
    kept = [place for place in spans(text) if rng.random() < 0.6]
    row = align(text, join(text, kept))
    if words(row.compressed) == [text[start:end] for start, end in kept] != []:
        chosen = [word.lower() for word, keep in zip(words(text), row.keep, strict=True) if keep]
        assert chosen == [word.lower() for word in words(row.compressed)]
        assert row.variation_rate == row.alignment_gap == 0


@given(texts, texts)
def test_any_reply_gives_one_label_for_each_word(text, reply):
    row = align(text, reply)
    assert len(row.keep) == len(words(text)) and sum(row.keep) <= len(words(reply))
    assert 0 <= row.variation_rate <= 1 and row.alignment_gap >= 0


def test_reordered_and_invented_words_are_measured():
    row = align("a b c d e", "D b b zebra")
    assert row.keep == [False, True, False, True, False]
    assert (row.variation_rate, row.alignment_gap) == (0.25, 0.2)


def test_the_label_filter_drops_the_worst_and_spares_a_perfect_teacher():
    perfect = [align("a b c d", "a c")] * 20
    assert filter_labels(perfect) == perfect
    assert filter_labels([align("a b c d", "a c z"), align("a b c d", "a a a"), *perfect]) == perfect
    assert filter_labels([align("a b c d", "Sorry, I cannot do a thing like that")] * 5) == []


def test_distillation_teaches_the_pruner_to_keep_numbers(tiny_pruner, cache):
    rng = random.Random(0)

    def sentence():
        return " ".join(rng.choice([str(rng.randint(1, 9)), "we", "add", "the", "sum"]) for _ in range(20))

    def margin(model, text):
        scored = list(zip(words(text), Pruner(model).score([text])[0], strict=True))
        return fmean(s for w, s in scored if w.isdigit()) - fmean(s for w, s in scored if not w.isdigit())

    rows = [align(text, " ".join(filter(str.isdigit, text.split()))) for text in (sentence() for _ in range(40))]
    schedule = Schedule(learning_rate=1e-2, scheduler="constant", warmup_ratio=0.0, epochs=10, samples_per_step=10)
    trained, held_out = Model(str(distil(tiny_pruner, rows, schedule, 0, Resources(), cache))), sentence()
    assert margin(tiny_pruner, held_out) < 0.3 and margin(trained, held_out) > 0.8
