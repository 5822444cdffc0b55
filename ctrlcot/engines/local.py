"""The in-process engine, on transformers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ctrlcot.core import hardware
from ctrlcot.core.digest import computed_by
from ctrlcot.engines.base import Completion, Request, Setup


class LocalEngine:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def identity(self) -> dict[str, Any]:
        modules = ["engines/local.py", "engines/decoder.py", "core/network.py", "core/onednn.py", "core/digest.py"]
        return {"device": hardware.device(), **computed_by(modules, ["torch", "transformers", "peft"])}

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        from ctrlcot.core.network import packable
        from ctrlcot.engines.decoder import decode, decode_stock

        method = decode if packable(self.setup.chat.model.config) else decode_stock
        return method(self.network, self.setup, requests)

    @cached_property
    def network(self) -> Any:
        from ctrlcot.core.network import load_network, packable
        from ctrlcot.core.onednn import prepack
        from ctrlcot.engines.decoder import ROWS

        network = load_network(self.setup.chat.model, self.setup.dtype)
        if self.setup.adapter:
            from peft import PeftModel

            # In the weights' dtype, as in training and in vLLM. PEFT would cast every input to float32.
            adapted = PeftModel.from_pretrained(network, self.setup.adapter, autocast_adapter_dtype=False)
            # Merged into bfloat16 weights, much of a small update would be rounded away.
            network = adapted.merge_and_unload() if self.setup.dtype == "float32" else adapted.get_base_model()
        return prepack(network.eval(), ROWS["cpu"]) if packable(self.setup.chat.model.config) else network.eval()
