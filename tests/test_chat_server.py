"""The engine for chat endpoints, on servers that stray. pipeline/test_serving.py runs it against real ones."""

import pytest

from ctrlcot import task
from ctrlcot.commands.served import served_template
from ctrlcot.config import Task
from ctrlcot.console import UserError
from ctrlcot.engines.server import say_once
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.model.chat import Chat
from tests import tiny
from tests.reference import opened
from tests.server import error_reply, serving

THOUGHT, LINE = " ".join(tiny.STEPS), "The final answer is: $\\boxed{7}$"
JOB = Job(task.Problem("1", "Wie groß?", "7"), "", task.with_budget("Wie groß?", 8), 99)
OPENAIS = {"model", "messages", "temperature", "top_p", "seed", "max_tokens"}
SWITCH = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"


@pytest.fixture
def chat(backbone):
    say_once.cache_clear()
    return Chat(backbone("qwen3").model)


class Endpoint:
    """It renders the model's template as vLLM does, thinks THOUGHT, and answers 7."""

    def __init__(self, chat, field="reasoning", continues=True, echoes=False, extra=0, edit=lambda reply: None):
        self.chat, self.field, self.continues, self.echoes = chat, field, continues, echoes
        self.extra, self.edit, self.bodies, self.prompts = extra, edit, [], []

    def __call__(self, path, body, headers):
        assert path == "/v1/chat/completions"
        self.bodies.append(body)
        last, going_on = body["messages"][-1], self.continues and body.get("continue_final_message", False)
        prompt = self.chat.tokenizer.apply_chat_template(
            body["messages"], add_generation_prompt=not going_on, continue_final_message=going_on, tokenize=False,
            **body.get("chat_template_kwargs", {}),
        )  # fmt: skip
        self.prompts.append(self.chat.tokenizer.encode(prompt, add_special_tokens=False))
        written = "7}$" if going_on else f"<think>\n{THOUGHT}\n</think>\n\n{LINE}"
        message = {"content": last["content"] * (going_on and self.echoes) + written}
        if self.field and not going_on:
            message = {"content": LINE, self.field: f"\n{THOUGHT}\n"}
        usage = {"prompt_tokens": len(self.prompts[-1]) + self.extra, "completion_tokens": self.chat.count(written) + 1}
        self.edit(reply := {"choices": [{"finish_reason": "stop", "message": message}], "usage": usage})
        return 200, reply


def solved(chat, respond, limit=None, jobs=(JOB,)):
    with serving(respond) as url:
        generator = opened(
            chat, decoding={"engine": "openai", "base_url": f"{url}/v1/chat/completions/"}, concurrency=1
        )
        return (write_within(generator, "", jobs, [limit]) if limit else write(generator, "", jobs))[0]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content", None])
def test_thinking_is_kept_and_counted_wherever_the_server_puts_it(chat, field, capsys):
    trace = solved(chat, endpoint := Endpoint(chat, field))
    assert (trace.thinking, trace.output, trace.stop, trace.tokens) == (THOUGHT, LINE, "end", chat.count(THOUGHT))
    assert trace.total_tokens == len(chat.reply_ids(THOUGHT, LINE))
    assert endpoint.prompts == [chat.prompt_ids(JOB.prompt)] and "The server" not in capsys.readouterr().err


def test_thinking_that_the_cap_cut_off_has_no_reply(chat):
    cut = {"finish_reason": "length", "message": {"content": None, "reasoning": THOUGHT}}
    trace = solved(chat, Endpoint(chat, edit=lambda reply: reply.update(choices=[cut], usage=None)))
    assert (trace.thinking, trace.output, trace.stop) == (THOUGHT, "", "cap")


def test_named_tokens_are_taken_only_if_they_spell_the_text(chat):
    letters = [token for letter in f"<think>\n{THOUGHT}\n</think>\n\n{LINE}" for token in chat.encode(letter)]
    for ids, total in ((letters, len(letters)), (letters[::-1], len(chat.reply_ids(THOUGHT, LINE)))):
        trace = solved(
            chat,
            Endpoint(chat, edit=lambda reply, ids=ids: reply["choices"][0].update(token_ids=ids)),
            jobs=[JOB._replace(cap=400)],
        )
        assert (trace.thinking, trace.total_tokens) == (THOUGHT, total)


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 60},
        {"completion_tokens": 9, "total_tokens": 200},
        {"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 50}},
    ],
)
def test_hidden_reasoning_is_refused(chat, usage):
    def hide(reply):
        reply["choices"][0]["message"] = {"content": [{"type": "thinking"}, {"type": "text", "text": LINE}]}
        reply["usage"] |= usage

    with pytest.raises(UserError, match="hides its reasoning"):
        solved(chat, Endpoint(chat, edit=hide))


@pytest.mark.parametrize("options", [{}, {"echoes": True}, {"extra": 2}])
def test_the_limit_continues_the_reply(chat, options, capsys):
    trace = solved(chat, endpoint := Endpoint(chat, **options), 8)
    assert (trace.output, trace.stop) == (LINE, "limit") and THOUGHT.startswith(trace.thinking) and trace.tokens == 8
    closed = task.Prompt(JOB.prompt.text, JOB.prompt.tag, trace.thinking + trace.answer_line.opening)
    assert chat.prompt_ids(closed) in endpoint.prompts
    assert ("differ in length" in capsys.readouterr().err) == ("extra" in options)


def test_the_limit_is_refused_where_the_reply_is_not_seen_to_be_continued(chat, capsys):
    def strict(path, body, headers):
        return error_reply(400, None) if body["messages"][-1]["role"] != "user" else Endpoint(chat)(path, body, headers)

    for respond in (Endpoint(chat, continues=False), strict, Endpoint(chat, edit=lambda reply: reply.pop("usage"))):
        with pytest.raises(UserError, match=r"does not continue a reply.*--no-limit"):
            solved(chat, respond, 8)
    assert "does not count tokens" in capsys.readouterr().err


def test_an_exports_template_writes_the_prompt_once_or_is_refused(chat):
    chat.tokenizer.chat_template = served_template(Chat(chat.model), Calibration(), 5)
    job, endpoint = JOB._replace(prompt=task.Prompt("Why?")), Endpoint(chat)
    solved(chat, endpoint, jobs=[job])
    assert "Please" not in chat.decode(endpoint.prompts[0])
    with pytest.raises(UserError, match="serve it with its own chat template"):
        solved(chat, lambda path, body, headers: endpoint(path, {"messages": body["messages"]}, headers), jobs=[job])


def test_thinking_that_was_to_be_off_is_refused(chat):
    chat = Chat(chat.model, Task(thinking=False))
    chat.tokenizer.chat_template += SWITCH
    with pytest.raises(UserError, match="did not switch thinking off"):
        solved(chat, endpoint := Endpoint(chat))
    assert endpoint.bodies[0]["chat_template_kwargs"]["enable_thinking"] is False


@pytest.mark.parametrize(
    ("taken", "names"),
    [
        (OPENAIS, False),
        (OPENAIS | {"top_k"}, True),
        (OPENAIS - {"max_tokens", "top_p"} | {"max_completion_tokens"}, True),
    ],
)
def test_parameters_that_a_server_refuses_are_left_out_from_then_on(chat, taken, names, capsys):
    endpoint, outcomes = Endpoint(chat), []

    def respond(path, body, headers):
        outcomes.append(unknown := sorted(body.keys() - taken))
        return error_reply(400, None, f"Unknown: {unknown[0] * names}") if unknown else endpoint(path, body, headers)

    solved(chat, respond, jobs=[JOB._replace(seed=1), JOB._replace(seed=2)])
    assert [set(body) for body in endpoint.bodies] == [taken] * 2 and outcomes[-2:] == [[], []]
    assert capsys.readouterr().err.count("does not take") == 1


def test_the_temperature_is_never_left_out_and_only_our_key_is_sent(chat, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-teachers-key")
    monkeypatch.setenv("CTRLCOT_SERVER_KEY", "the-servers-key")
    seen = set()

    def respond(path, body, headers):
        seen.add((body["temperature"], headers["Authorization"]))
        return error_reply(400, None, "No temperature for the-servers-key")

    with pytest.raises(UserError, match=r"No temperature for \[key\]"):
        solved(chat, respond)
    assert seen == {(0, "Bearer the-servers-key")}


def test_the_two_kinds_of_endpoint_share_no_outputs(chat, cache):
    endpoint = Endpoint(chat)
    with serving(lambda path, *rest: endpoint(path, *rest) if "chat" in path else error_reply(404, None)) as url:
        chatting, by_ids = (
            opened(chat, None, cache, {"engine": "openai", "base_url": url + path})
            for path in ("/v1/chat/completions", "/v1")
        )
        assert write(chatting, "", [JOB]) == write(chatting, "", [JOB]) and len(endpoint.bodies) == 1
        with pytest.raises(UserError, match="end its URL in /chat/completions"):
            write(by_ids, "", [JOB])
