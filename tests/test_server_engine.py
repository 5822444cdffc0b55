"""The client's behaviour under faults. test_vllm.py runs it against vLLM's own server."""

import threading
import time
from collections import Counter

import pytest

from ctrlcot.console import UserError
from tests.reference import PROMPTS, opened, random_adapter
from tests.server import error_reply, serving


def remote(chat, url, adapter=None, **resources):
    return opened(chat, adapter, decoding={"engine": "openai", "base_url": f"{url}/v1"}, **resources)


def test_token_ids_are_sent_a_few_at_a_time_and_retried(backbone, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-teachers-key")
    chat, attempts, lock, load, keys = backbone("llama"), Counter(), threading.Lock(), [0], set()

    def respond(path, body, headers):
        with lock:
            load.append(load[-1] + 1)
            attempts[str(body["prompt"])] += 1
        keys.add(headers["Authorization"])
        time.sleep(0.02)
        with lock:
            load.append(load[-1] - 1)
        if attempts[str(body["prompt"])] < 3:
            return error_reply([429, 503][attempts[str(body["prompt"])] - 1], "busy")
        assert (path, body["temperature"], body["stop_token_ids"]) == ("/v1/completions", 0, sorted(chat.stop_ids))
        finish = "stop" if len(body["prompt"]) % 2 else "length"
        return 200, {"choices": [{"text": str(len(body["prompt"])), "finish_reason": finish}]}

    with serving(respond) as url:
        outputs = remote(chat, url, concurrency=3).generate(PROMPTS, [9] * len(PROMPTS), "")
    lengths = [len(chat.prompt_ids(prompt)) for prompt in PROMPTS]
    assert [(chat.decode(ids), stopped) for ids, stopped in outputs] == [(str(n), bool(n % 2)) for n in lengths]
    assert 1 < max(load) <= 3
    assert keys == {"Bearer none"}


def test_the_tokens_that_a_server_names_are_taken_over_its_text(backbone):
    chat = backbone("qwen2")
    letters = [token for letter in "the sum" for token in chat.encode(letter)]
    assert letters != chat.encode("the sum")

    def generate(tokens):
        reply = {"choices": [{"text": "the sum", "finish_reason": "stop", "logprobs": {"tokens": tokens}}]}
        with serving(lambda *_: (200, reply)) as url:
            return remote(chat, url).generate(PROMPTS[:1], [20], "")

    assert generate([f"token_id:{token}" for token in [*letters, chat.end_of_turn]]) == [(letters, True)]
    assert generate([*"the sum"]) == [(chat.encode("the sum"), True)]


def test_a_server_that_cannot_load_the_adapter_never_answers_with_the_base_model(backbone, tmp_path):
    chat, paths = backbone("qwen2"), []

    def respond(path, body, headers):
        paths.append(path)
        return (200, {"object": "list", "data": []}) if path == "/v1/models" else error_reply(404, None)

    with serving(respond) as url, pytest.raises(UserError, match="--enable-lora"):
        remote(chat, url, random_adapter(chat, tmp_path, 0)).generate(PROMPTS[:1], [5], "")
    assert "/v1/completions" not in paths


@pytest.mark.parametrize("broken", [{"choices": [{"text": "ha", "finish_reason": "abort"}]}, {"choices": []}, {}])
def test_an_output_that_the_server_broke_off_is_never_a_result(backbone, broken):
    chat, replies = backbone("qwen2"), [broken] * 4 + [{"choices": [{"text": "half", "finish_reason": "stop"}]}]
    with serving(lambda *_: (200, replies.pop(0))) as url:
        with pytest.raises(UserError, match="broke off an output 3 times"):
            remote(chat, url).generate(PROMPTS[:1], [9], "")
        assert remote(chat, url).generate(PROMPTS[:1], [9], "") == [(chat.encode("half"), True)]
