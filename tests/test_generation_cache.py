import shutil

import pytest

from ctrlcot.engines import decoder
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store import digest
from tests.reference import CAPS, PROMPTS, greedy, opened, random_adapter


def generated(generator, given=PROMPTS, caps=CAPS):
    generator.generate(given, caps, "")
    return generator.work["rows_generated"]


def test_only_new_rows_are_generated_and_a_full_cache_loads_no_model(backbone, cache):
    chat = backbone("qwen2")
    assert generated(opened(chat, cache=cache), PROMPTS[:5], CAPS[:5]) == 5
    assert generated(opened(chat, cache=cache, batch_size=3)) == len(PROMPTS) - 5
    warm = opened(chat, cache=cache)
    assert warm.generate(PROMPTS, CAPS, "") == greedy(chat)
    assert "loaded" not in vars(warm.engine)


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


def test_a_new_temperature_samples_again_and_keeps_the_greedy_rows(backbone, cache):
    chat, outputs = backbone("qwen2"), []
    for temperature, rows in [(0.7, 2), (1.5, 1), (0.7, 0)]:
        generator = opened(chat, cache=cache, decoding={"temperature": temperature})
        outputs.append(generator.generate(PROMPTS[:1] * 2, [8, 8], "", [None, 1])[1])
        assert generator.work["rows_generated"] == rows
    assert outputs[0] == outputs[2] != outputs[1]
