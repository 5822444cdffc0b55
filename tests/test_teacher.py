import time
from collections import Counter

import pytest

from ctrlcot.config import Teacher
from ctrlcot.console import UserError
from ctrlcot.model import remote
from ctrlcot.pruning.teacher import by_api, by_rules, require_key, try_out
from ctrlcot.pruning.words import words
from tests.server import chat_reply, error_reply, serving

KEY = "sk-not-a-real-key"


def trace_of(body):
    return body["messages"][0]["content"].rpartition("\n")[2]


def test_a_good_reply_is_paid_for_once_and_a_bad_one_is_asked_for_again(cache, monkeypatch, capfd):
    monkeypatch.setenv("OWN_KEY", KEY)
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 1.0)
    calls = Counter()
    final = {
        "refused": chat_reply(None, refusal="I cannot."),
        "filtered": chat_reply("", "content_filter"),
        "empty": chat_reply("  "),
        "no choices": (200, {"choices": []}),
        "cut": chat_reply("half a", "length"),
        "long": error_reply(400, "context_length_exceeded"),
    }

    def respond(path, body, headers):
        assert (path, headers["Authorization"], set(body)) == (
            "/v1/chat/completions",
            f"Bearer {KEY}",
            {"model", "messages"},
        )
        calls[trace := trace_of(body)] += 1
        if trace == "slow" and calls[trace] == 1:
            time.sleep(1.5)
        if trace == "limited" and calls[trace] < 3:
            return error_reply(429, "rate_limit_exceeded")
        return final.get(trace, chat_reply(trace.upper()))

    traces = ["{fine}", "slow", "limited", *final]
    with serving(respond) as url:
        for _ in range(2):
            replies = by_api(traces, Teacher(model="gpt-4", base_url=f"{url}/v1", key_variable="OWN_KEY"), 4, cache)
            assert replies == ["{FINE}", "SLOW", "LIMITED", *[None] * 6]
    assert calls == dict.fromkeys(final, 6) | {"{fine}": 1, "slow": 2, "limited": 3, "long": 2}
    assert "2 replies left out (refused)" in capfd.readouterr().err
    assert not any(KEY in file.read_text() for file in cache.root.rglob("*") if file.is_file())


@pytest.mark.parametrize(("status", "message"), [(401, "refused the key"), (429, "quota"), (404, "quota")])
def test_a_lasting_failure_keeps_what_was_paid_for_and_hides_the_key(cache, monkeypatch, status, message):
    monkeypatch.setenv("OWN_KEY", KEY)
    answered, broken = [], [True]

    def respond(path, body, headers):
        if trace_of(body) == "3" and broken:
            return error_reply(status, "insufficient_quota", f"The key {KEY} has no quota")
        time.sleep(0.05)
        answered.append(trace_of(body))
        return chat_reply("ok")

    traces = [str(number) for number in range(12)]
    with serving(respond) as url:
        teacher = Teacher(model="gpt-4", base_url=url, key_variable="OWN_KEY")
        with pytest.raises(UserError, match=message) as failure:
            by_api(traces, teacher, 3, cache)
        broken.clear()
        assert by_api(traces, teacher, 3, cache) == ["ok"] * 12
    assert Counter(answered) == Counter(traces)
    assert KEY not in str(failure.value)


def test_a_thousand_calls_to_a_bad_server_label_every_trace_once(cache, monkeypatch):
    """Some traces meet the rate limit more often than the client itself retries."""
    monkeypatch.setattr(remote, "PAUSE_SECONDS", 0.01)
    calls, good = Counter(), Counter()
    faults = [None, chat_reply(""), chat_reply("half", "length"), chat_reply(None, refusal="No."), (200, {})]

    def respond(path, body, headers):
        calls[number := int(trace_of(body))] += 1
        if number % 50 == 0 and calls[number] <= 2 * remote.RETRIES:
            return error_reply(429, "rate_limit_exceeded")
        if number % 50 in range(1, 6) and calls[number] == 1:
            return faults[number % 50 - 1]
        good[number] += 1
        return chat_reply(f"short {number}")

    with serving(respond) as url:
        for _ in range(2):
            replies = by_api([str(number) for number in range(1000)], Teacher(model="any", base_url=url), 8, cache)
            assert replies == [f"short {number}" for number in range(1000)]
    assert good == Counter(range(1000)) and calls.total() == 1000 + 20 * 2 * remote.RETRIES + 100


def test_replies_that_the_release_stored_are_found(cache, monkeypatch):
    """The entry's name and the row's key are those that commit 55b5d73 wrote for this trace."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    folder = cache.root / "v1/teacher/87508f7e995a80fca1933902ccc13883"
    folder.mkdir(parents=True)
    (folder / "paid.rows").write_text('1f80e3a57e1b616137c9141c5b0635a1\t{"text":"2+3=5"}\n')
    assert by_api(["So 2+3=5."], Teacher(model="gpt-4", temperature=0.3), 1, cache) == ["2+3=5"]


@pytest.mark.parametrize("spelt", ["Authorization", "authorization"])
def test_no_header_from_openais_variables_goes_to_another_server(monkeypatch, spelt):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"{spelt}: Bearer {KEY}\nGateway-Key: {KEY}")
    for name in ("ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("ITS_OWN", "another")
    seen = []
    with serving(lambda path, body, headers: seen.append(headers) or chat_reply("5")) as url:
        try_out(Teacher(model="any", base_url=url, key_variable="ITS_OWN"))
    assert KEY not in str(seen[0])
    assert (seen[0]["Authorization"], seen[0]["Content-Type"]) == ("Bearer another", "application/json")
    assert remote.Api(None, "ITS_OWN", 1).client.default_headers["Gateway-Key"] == KEY


def test_openais_key_goes_to_no_other_server_and_a_trial_call_shows_what_is_wrong(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    seen, replies = [], [error_reply(401, "key"), error_reply(404, "model_not_found", "No such model"), chat_reply("5")]
    with serving(lambda path, body, headers: seen.append(str(headers)) or replies.pop(0)) as url:
        for message in ("goes only to OpenAI; name another key_variable", "No such model"):
            with pytest.raises(UserError, match=message):
                try_out(Teacher(model="any", base_url=url))
        try_out(Teacher(model="any", base_url=url))
    assert len(seen) == 3 and KEY not in str(seen)
    addresses = [None, "https://eu.api.openai.com/v1", "http://api.openai.com/v1", "https://api.openai.com.example/v1"]
    assert [remote.at_openai(address) for address in addresses] == [True, True, False, False]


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
