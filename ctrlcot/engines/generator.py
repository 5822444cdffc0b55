"""Choosing an engine, and generating only what the cache does not hold."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

from ctrlcot.config import Decoding, Resources
from ctrlcot.console import UserError, progress, say
from ctrlcot.engines.base import Completion, Engine, Request, Setup
from ctrlcot.engines.chat_server import ChatServerEngine, Turn
from ctrlcot.engines.local import LocalEngine
from ctrlcot.engines.server import CHAT_PATH, ServerEngine, say_once
from ctrlcot.engines.vllm import VllmEngine, doubt
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.store.cache import Cache, Journal
from ctrlcot.store.digest import computed_by, digest, digest_files, draw
from ctrlcot.task import Prompt


def _vllm_suits(setup: Setup) -> bool:
    if not (hardware.gpus() and find_spec("vllm")):
        return False
    if reason := doubt(setup):
        say_once(f"Our own engine generates in place of vLLM, as {reason}")
    return not reason


class Generator:
    """A backbone, perhaps with an adapter, on one engine."""

    def __init__(self, setup: Setup, engine: Engine, cache: Cache | None = None, seed: int | None = None) -> None:
        """`seed` is for prompts that have none."""
        self.setup, self.engine, self.cache, self.seed = setup, engine, cache, seed
        self.chat = setup.chat
        self.work = {"rows_generated": 0, "rows_reused": 0, "tokens_generated": 0, "generating_seconds": 0.0}

    @classmethod
    def open(
        cls, chat: Chat, adapter: Path | None, decoding: Decoding, resources: Resources,
        longest: int, cache: Cache | None = None,
    ) -> "Generator":  # fmt: skip
        """`longest` is the largest cap that will be asked for."""
        dtype = hardware.resolve_dtype(decoding.dtype, chat.model.config)
        setup = Setup(chat, adapter, dtype, resources, decoding.temperature)
        engine: Engine
        if decoding.engine == "openai" and decoding.base_url:
            kind = ChatServerEngine if decoding.base_url.rstrip("/").endswith(CHAT_PATH) else ServerEngine
            engine = kind(setup, decoding.base_url, decoding.served_model or chat.model.name)
        elif decoding.engine == "vllm" or (decoding.engine == "auto" and _vllm_suits(setup)):
            engine = VllmEngine(setup, longest)
        else:
            engine = LocalEngine(setup)
        return cls(setup, engine, cache, decoding.seed)

    def identity(self) -> dict[str, Any]:
        return {
            "weights": self.chat.model.fingerprint,
            "adapter": self.setup.adapter and digest_files(self.setup.adapter),
            "dtype": self.setup.dtype,
            "stop_ids": sorted(self.chat.stop_ids),
            "engine": type(self.engine).__name__,
            **self.engine.identity(),
            **computed_by(["engines/base.py"], []),
        }

    def generate(
        self, prompts: Sequence[Prompt], caps: Sequence[int], label: str, seeds: Sequence[int | None] = ()
    ) -> list[Completion]:
        """A prompt that has a seed is sampled. The rest are decoded greedily."""
        requests = [self._request(*job) for job in zip(prompts, caps, seeds or [None] * len(caps), strict=True)]
        # The cap is not in the key: the output under a lower cap is a prefix of the stored one.
        keys = [digest(prompt, seed, seed is not None and self.setup.temperature) for prompt, _, seed in requests]
        stored = [(key, Completion(*row)) for key, row in self._journal.read(keys)] if self._journal else []
        known = dict(sorted(stored, key=lambda row: (row[1].stopped, len(row[1].ids))))  # the fullest wins
        missing: dict[str, Request] = {}
        for key, request in sorted(zip(keys, requests, strict=True), key=lambda job: job[1].cap):
            if key not in known or known[key].under(request.cap) is None:
                missing[key] = request
        self.work["rows_reused"] += len(requests) - len(missing)
        if missing:
            if self.cache:
                self.cache.before_computing(self)
            fresh = self._run(missing, label)
            known.update(self._journal.record(fresh) if self._journal else fresh)
        outputs = [known[key].under(request.cap) or known[key] for key, request in zip(keys, requests, strict=True)]
        if self.chat.thinks and not self.setup.adapter:
            self._note_skipped_thinking(
                [own for own, p in zip(outputs, prompts, strict=True) if p.may_think and not p.start]
            )
        return outputs

    def _note_skipped_thinking(self, outputs: Sequence[Completion]) -> None:
        """Under a system prompt that is not its own, SmolLM3 often closes its thinking as soon as it has opened it."""
        skipped = sum(output.stopped and not self.chat.read(output.ids)[0] for output in outputs)
        if skipped > len(outputs) / 2:
            remedy = '; try its own system prompt, with `system: ""` in the task' if self.chat.task.system else ""
            say(f"Thinking is on, but the model skipped it in {skipped} of {len(outputs)} outputs{remedy}")

    def release(self) -> None:
        self.engine.release()

    @cached_property
    def _journal(self) -> Journal | None:
        return self.cache.journal("generations", self.identity()) if self.cache else None

    def _request(self, prompt: Prompt, cap: int, seed: int | None) -> Request:
        ids = self.chat.prompt_ids(prompt)
        if len(ids) >= self.chat.context:
            raise UserError(
                f"a prompt has {len(ids)} tokens, and `{self.chat.model.name}` reads {self.chat.context}; "
                f"shorten or remove the problem that ends {prompt.text[-40:]!r}"
            )
        seed = self.seed if seed is None else seed
        # Prompts that have the same seed must not get the same random numbers.
        own = None if seed is None else int(draw(seed, ids) * 2**31)
        request = Turn(ids, min(cap, self.chat.context - len(ids)), own)
        request.asked = prompt
        return request

    def _run(self, requests: dict[str, Request], label: str) -> Iterator[tuple[str, Completion]]:
        keys, start = list(requests), perf_counter()
        with progress(label, len(keys), "row") as bar:
            for index, completion in self.engine.generate(list(requests.values())):
                self.work["rows_generated"] += 1
                self.work["tokens_generated"] += len(completion.ids) + completion.stopped
                bar.update()
                yield keys[index], completion
        self.work["generating_seconds"] += perf_counter() - start
