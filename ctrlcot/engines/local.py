"""The in-process engine, on transformers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ctrlcot.console import say
from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.model import hardware
from ctrlcot.store.digest import NETWORK_CODE, computed_by

if TYPE_CHECKING:
    from ctrlcot.model.attention import Layout

_CODE = [f"engines/{name}.py" for name in ("local", "decoder", "steps", "pages", "bags", "kernel", "sampling", "stock")]


class LocalEngine:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def identity(self) -> dict[str, Any]:
        modules = [*_CODE, *NETWORK_CODE, "store/digest.py"]
        return {"device": hardware.device(), **computed_by(modules, ["torch", "transformers", "peft"])}

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        from ctrlcot.engines.decoder import decode
        from ctrlcot.engines.stock import decode_stock
        from ctrlcot.model.attention import own_attention

        network, layout = self.loaded
        if not layout:
            yield from decode_stock(network, self.setup, requests, self.setup.resources.batch_size or 16)
            return
        # Only with LongRoPE is the reach shorter than the context. An output that runs into it is written again.
        left = dict(enumerate(requests))
        near = [index for index, request in left.items() if len(request.prompt) < layout.reach]
        clipped = [left[i]._replace(cap=min(left[i].cap, layout.reach - len(left[i].prompt))) for i in near]
        for at, completion in decode(network, layout, self.setup, clipped) if near else ():
            if completion.under(requests[near[at]].cap):
                del left[near[at]]
                yield near[at], completion
        if far := list(left):
            say(f"{len(far)} outputs go past {layout.reach} positions, where this model is several times slower")
            with own_attention(network):
                for at, completion in decode_stock(network, self.setup, list(left.values()), 1):
                    yield far[at], completion

    def release(self) -> None:
        vars(self).pop("loaded", None)

    @cached_property
    def loaded(self) -> "tuple[Any, Layout | None]":
        from ctrlcot.model.network import load_network

        network, layout = load_network(self.setup.chat.model, self.setup.dtype)
        if self.setup.adapter:
            from peft import PeftModel

            from ctrlcot.model.fused import fuse

            # It stays apart, since 16-bit weights would round much of a small update away. It is in the
            # weights' dtype, as in training and in vLLM.
            PeftModel.from_pretrained(network, self.setup.adapter, autocast_adapter_dtype=False)
            fuse(network)
        return network.eval(), layout
