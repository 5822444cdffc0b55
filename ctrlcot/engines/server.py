"""The engine for an OpenAI-compatible server that takes token ids on /v1/completions, as vLLM's does."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any

from ctrlcot.console import UserError, say
from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.model.remote import Api
from ctrlcot.store.digest import computed_by, digest_files

# Not OPENAI_API_KEY, which is the teacher's and must not reach another server.
KEY_VARIABLE = "CTRLCOT_SERVER_KEY"
CHAT_PATH = "/chat/completions"
_TRIES = 3
_BY_ID = "token_id:"

Body = dict[str, Any]
say_once = cache(say)


class ServerEngine:
    _if_refused = f"if it offers only chat, end its URL in {CHAT_PATH}"

    def __init__(self, setup: Setup, base_url: str, served_model: str) -> None:
        self.setup, self.base_url, self.served_model = setup, base_url, served_model

    def identity(self) -> dict[str, Any]:
        return {"server": self.base_url, "model": self.served_model, **computed_by(["engines/server.py"], [])}

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        _ = self._model  # An adapter is loaded once, before the threads ask for it.
        return self._api.map(self._complete, requests, self._if_refused)

    def release(self) -> None:
        """The model is in the server's memory."""

    def _complete(self, client: Any, request: Request) -> Completion:
        from openai import types

        body = self._asking(request) | {"prompt": request.prompt, "logprobs": 0, "return_tokens_as_token_ids": True}
        choice = self._whole(client, "/completions", body, types.Completion).choices[0]
        return Completion(self._ids(choice), choice.finish_reason == "stop")

    def _asking(self, request: Request) -> Body:
        sampling = {} if request.seed is None else {"temperature": self.setup.temperature, "seed": request.seed}
        return {
            "model": self._model, "max_tokens": request.cap, "stop_token_ids": sorted(self.setup.chat.stop_ids),
            # A server may otherwise apply its own cut-offs, or those of the model's generation config.
            "top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1.0, "temperature": 0, **sampling,
        }  # fmt: skip

    def _whole(self, client: Any, path: str, body: Body, kind: type) -> Any:
        """The reply to a request. The client's own methods know only OpenAI's parameters."""
        for _ in range(_TRIES):
            reply = client.post(path, body=body, cast_to=kind)
            # Any other reason, such as vLLM's `abort`, marks a part of an output that would pass for the whole.
            if (choices := getattr(reply, "choices", None)) and choices[0].finish_reason in ("stop", "length"):
                return reply
        raise UserError(f"the server broke off an output {_TRIES} times; see its log, and run again to carry on")

    def _ids(self, choice: Any) -> list[int]:
        """The tokens that vLLM names beside their log-probabilities. Text need not encode back to the same ones."""
        tokens = choice.logprobs and choice.logprobs.tokens
        if tokens and tokens[0].startswith(_BY_ID):
            return self.setup.finish([int(token.removeprefix(_BY_ID)) for token in tokens]).ids
        return self.setup.chat.encode(choice.text)

    @cached_property
    def _api(self) -> Api:
        return Api(self.base_url, KEY_VARIABLE, self.setup.resources.concurrency)

    @cached_property
    def _model(self) -> str:
        """The name to ask for. An adapter is loaded under its hash, so an older one never answers."""
        import openai

        adapter = self.setup.adapter
        if not adapter:
            return self.served_model

        def load(client: Any, name: str) -> str:
            if name not in {model.id for model in client.models.list()}:
                body = {"lora_name": name, "lora_path": str(adapter.resolve())}
                try:
                    client.post("/load_lora_adapter", body=body, cast_to=str)
                except openai.NotFoundError:
                    raise UserError(
                        "the server cannot load the adapter; start vLLM where it can read the project, "
                        "with --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=True"
                    ) from None
            return name

        return dict(self._api.map(load, [f"ctrlcot-{digest_files(adapter)}"]))[0]
