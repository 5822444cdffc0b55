"""The engine for a server that offers only chat completions.

Such a server renders the prompt and parses the output itself, so both are checked against its own counts of tokens.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctrlcot.console import UserError
from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.engines.server import CHAT_PATH, Body, ServerEngine, say_once
from ctrlcot.store.digest import computed_by
from ctrlcot.task import Prompt

_CONTINUING = {"continue_final_message": True, "add_generation_prompt": False}
# OpenAI's API has these, but some models and servers do not take them.
_OPTIONAL = {"max_tokens", "top_p", "seed"}
_REQUIRED = {"model", "messages", "temperature"}
# Text need not encode back to the tokens that were generated, and a server drops marks and spaces.
_SLACK_SHARE, _SLACK_TOKENS = 0.05, 8


class Turn(Request):
    """A request, with the prompt that its ids were made from."""

    asked: Prompt


def _usage(reply: Any, name: str) -> int:
    return getattr(reply.usage, name, None) or 0


def _said(reply: Any) -> tuple[str, str]:
    """The thinking that the server has set apart, and the rest."""
    message = reply.choices[0].message
    text = message.content or ""
    if not isinstance(text, str):
        text = "".join(part.get("text", "") for part in text)
    return getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or "", text


class ChatServerEngine(ServerEngine):
    _if_refused = ""

    def __init__(self, setup: Setup, url: str, served_model: str) -> None:
        super().__init__(setup, url.rstrip("/").removesuffix(CHAT_PATH), served_model)
        self._refused: set[str] = set()

    def identity(self) -> dict[str, Any]:
        return super().identity() | computed_by(["engines/chat_server.py"], [])

    def _complete(self, client: Any, request: Request) -> Completion:
        assert isinstance(request, Turn)
        chat, prompt = self.setup.chat, request.asked
        template = chat.template(prompt.may_think)
        body = self._asking(request) | {
            "messages": [*template.system, {"role": "user", "content": chat.user_text(prompt) + prompt.tag}],
            # An export's template would otherwise write the prompt a second time.
            "chat_template_kwargs": template.options | {"verbatim": True},
            "return_token_ids": True,
        }
        begun = template.skip + (self._spelt(chat.start_ids(prompt.start, prompt.may_think)) if prompt.start else "")
        if begun:
            reply, ids = self._continued(client, request, body, begun)
        else:
            reply, self._refused = self._sent(client, body)
            if self._refused:
                say_once(f"The server does not take {', '.join(sorted(self._refused))}, so requests go without")
            self._compare_prompts(request, reply)
            ids = self._named(reply) or self._written(request, reply)
        if template.wanted is False and not begun and chat.read(ids, prompt.may_think)[0]:
            raise UserError("the model thought, as the server did not switch thinking off; serve it with vLLM instead")
        self._refuse_hidden(reply, ids)
        return Completion(self.setup.finish(ids).ids, reply.choices[0].finish_reason == "stop")

    def _sent(self, client: Any, body: Body) -> tuple[Any, set[str]]:
        """The reply, and the parameters that had to be left out for the server to give it."""
        import openai
        from openai.types.chat import ChatCompletion

        refused = set(self._refused)
        while True:
            kept = {name: value for name, value in body.items() if name not in refused}
            spare = kept.keys() - _REQUIRED
            if "max_tokens" in refused:
                kept["max_completion_tokens"] = body["max_tokens"]
            try:
                return self._whole(client, CHAT_PATH, kept, ChatCompletion), refused
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                # A server that does not say what it dislikes gets only what OpenAI's API has.
                if not (blamed := {name for name in spare if name in error.message} or spare - _OPTIONAL):
                    raise
                refused |= blamed

    def _continued(self, client: Any, request: Turn, body: Body, begun: str) -> tuple[Any, list[int]]:
        """A server that cannot continue a reply may just start another. The length of its prompt shows that."""
        import openai

        for message in self._beginnings(request, begun):
            with suppress(openai.BadRequestError, openai.UnprocessableEntityError):
                reply, _ = self._sent(client, body | _CONTINUING | {"messages": [*body["messages"], message]})
                surplus = _usage(reply, "prompt_tokens") - self._length(request)
                if _usage(reply, "prompt_tokens") and (not surplus or surplus == self._surplus(client, request, body)):
                    # llama.cpp repeats the beginning, and a parser may take what follows it for thinking.
                    thinking, text = _said(reply)
                    text = text if thinking.strip() == message.get("reasoning") else thinking + text
                    return reply, self._named(reply) or self._marked(text.removeprefix(message["content"]))
        remedy = "give --no-limit" if request.asked.start else "leave thinking on"
        raise UserError(
            f"the server does not continue a reply that is begun for it; {remedy}, "
            f"or use a server that takes token ids, with no {CHAT_PATH} in its URL"
        )

    def _beginnings(self, request: Turn, begun: str) -> Iterator[Body]:
        """The forms in which templates take a reply: with its thinking apart, as it is written, or without marks."""
        template = self.setup.chat.template(request.asked.may_think)
        thinking, reply = template.separated(begun) or (None, begun)
        if thinking:
            yield {"role": "assistant", "content": reply, "reasoning_content": thinking, "reasoning": thinking}
        for text in dict.fromkeys([begun, *([] if thinking else [reply])]):
            yield {"role": "assistant", "content": text}

    def _surplus(self, client: Any, request: Turn, body: Body) -> int:
        """How much longer the server's prompt is than ours before any reply, as when it has today's date."""
        template = self.setup.chat.template(request.asked.may_think)
        ours = self._marked(template.prompt(body["messages"][-1]["content"]).removesuffix(template.skip))
        return _usage(self._sent(client, body | {"max_tokens": 1})[0], "prompt_tokens") - len(ours)

    def _compare_prompts(self, request: Turn, reply: Any) -> None:
        if not (theirs := _usage(reply, "prompt_tokens")):
            say_once("The server does not count tokens, so any reasoning that it hides is missing from the counts")
        elif theirs != len(request.prompt):
            if "verbatim" in self.setup.chat.template().source and theirs != self._length(request):
                raise UserError(
                    f"the server made a prompt of {theirs} tokens, and the export's has {len(request.prompt)}; "
                    "serve it with its own chat template"
                )
            say_once("The server's prompts differ in length from ours, so its outputs may differ from other engines'")

    def _named(self, reply: Any) -> list[int]:
        """The very tokens, which vLLM gives. They are taken if its vocabulary is ours, so that they spell the text."""
        ids = getattr(reply.choices[0], "token_ids", None) or []
        return ids if all(part.strip() in self.setup.chat.decode(ids) for part in _said(reply)) else []

    def _written(self, request: Turn, reply: Any) -> list[int]:
        """The output as the model wrote it, with any thinking back inside its marks."""
        chat, may_think, (thinking, text) = self.setup.chat, request.asked.may_think, _said(reply)
        marks, stopped = chat.template(may_think).marks, reply.choices[0].finish_reason == "stop"
        if thinking.strip() and (text or stopped):
            return chat.reply_ids(thinking.strip(), text.lstrip(), may_think)
        if thinking.strip():
            return self._marked(marks.opening + thinking.lstrip())
        if stopped and marks.closing.strip() not in text:
            return chat.reply_ids(None, text, may_think)
        return self._marked(text)

    def _refuse_hidden(self, reply: Any, ids: list[int]) -> None:
        """Servers differ in which of their counts holds the reasoning."""
        hidden = getattr(getattr(reply.usage, "completion_tokens_details", None), "reasoning_tokens", None) or 0
        beyond = _usage(reply, "total_tokens") - _usage(reply, "prompt_tokens")
        counted = max(_usage(reply, "completion_tokens"), beyond if _usage(reply, "prompt_tokens") else 0, hidden)
        if counted > len(ids) * (1 + _SLACK_SHARE) + _SLACK_TOKENS:
            raise UserError(
                f"the server generated {counted} tokens and showed {len(ids)}, so it hides its reasoning or runs "
                f"another model than `{self.setup.chat.model.name}`; have it return all of the reasoning"
            )

    def _length(self, request: Turn) -> int:
        """Of the prompt, if it is encoded in one piece, as a server does."""
        return len(self._marked(self._spelt(request.prompt)))

    def _spelt(self, ids: list[int]) -> str:
        return self.setup.chat.plain.decode(ids, skip_special_tokens=False)

    def _marked(self, text: str) -> list[int]:
        """As a server encodes text: any special token in it is live."""
        return self.setup.chat.tokenizer.encode(text, add_special_tokens=False)
