import time
from collections import Counter

import pytest

from ctrlcot.config import Teacher
from ctrlcot.console import UserError
from ctrlcot.model import remote
from ctrlcot.pruning.teacher import by_api, by_rules, require_key
from ctrlcot.pruning.words import words
from tests.server import chat_reply, error_reply, serving

KEY = "sk-not-a-real-key"


def trace_of(body):
    return body["messages"][0]["content"].rpartition("\n")[2]


def test_every_kind_of_reply_is_handled_and_paid_for_once(cache, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 1.0)
    calls = Counter()
    final = {
        "refused": chat_reply(None, refusal="I cannot."),
        "filtered": chat_reply("", "content_filter"),
        "empty": chat_reply("  "),
        "cut": chat_reply("half a", "length"),
        "long": error_reply(400, "context_length_exceeded"),
    }

    def respond(path, body, headers):
        assert (path, headers["Authorization"], body["temperature"]) == ("/v1/chat/completions", f"Bearer {KEY}", 0.3)
        calls[trace := trace_of(body)] += 1
        if trace == "slow" and calls[trace] == 1:
            time.sleep(1.5)
        if trace == "limited" and calls[trace] < 3:
            return error_reply(429, "rate_limit_exceeded")
        return final.get(trace, chat_reply(trace.upper()))

    traces = ["{fine}", "slow", "limited", *final]
    with serving(respond) as url:
        for _ in range(2):
            replies = by_api(traces, Teacher(model="gpt-4", base_url=f"{url}/v1"), 4, cache)
            assert replies == ["{FINE}", "SLOW", "LIMITED", *[None] * 5]
    assert calls == Counter(traces) + Counter(slow=1, limited=2)
    assert "2 replies left out (refused)" in capfd.readouterr().err
    assert not any(KEY in file.read_text() for file in cache.root.rglob("*") if file.is_file())


@pytest.mark.parametrize(("status", "message"), [(401, "refused the key"), (429, "quota"), (404, "quota")])
def test_a_lasting_failure_keeps_what_was_paid_for_and_hides_the_key(cache, monkeypatch, status, message):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    answered, broken = [], [True]

    def respond(path, body, headers):
        if trace_of(body) == "3" and broken:
            return error_reply(status, "insufficient_quota", f"The key {KEY} has no quota")
        time.sleep(0.05)
        answered.append(trace_of(body))
        return chat_reply("ok")

    traces = [str(number) for number in range(12)]
    with serving(respond) as url:
        teacher = Teacher(model="gpt-4", base_url=url)
        with pytest.raises(UserError, match=message) as failure:
            by_api(traces, teacher, 3, cache)
        broken.clear()
        assert by_api(traces, teacher, 3, cache) == ["ok"] * 12
    assert Counter(answered) == Counter(traces)
    assert KEY not in str(failure.value)


def test_only_openais_own_api_needs_a_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    require_key(Teacher(model="rules"))
    require_key(Teacher(model="local", base_url="http://127.0.0.1:1"))
    with pytest.raises(UserError, match=r"set OPENAI_API_KEY.*rules"):
        require_key(Teacher(model="gpt-4"))


def test_the_rules_teacher_keeps_the_logic_and_ranks_the_rest():
    text = r"She pays $5 for tea and $3 for cake, so 5 + 3 = 8 and \(a \cdot b\) is $x y$."
    scores = [float(word == "cake") for word in words(text)]
    assert by_rules(text, scores, 0) == r"5 3 so 5 + 3 = 8 \(a \cdot b\) $x y$"
    assert by_rules(text, scores, 0.08) == r"5 3 cake so 5 + 3 = 8 \(a \cdot b\) $x y$"
    assert by_rules(text, scores, 1) == text
