"""The vLLM engine."""

import itertools
import os
from collections.abc import Iterator, Sequence
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ctrlcot.console import UserError
from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.model import hardware
from ctrlcot.model.models import tensor_shapes
from ctrlcot.store.digest import computed_by, digest_files
from ctrlcot.store.files import read_json

_LORA_RANKS = (8, 16, 32, 64, 128, 256)
_ENVIRONMENT = {
    "VLLM_LOGGING_LEVEL": "WARNING",
    # The engine stays in this process. A new one would run the caller's script again from the top.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # CUDA is up by the time that the workers for several GPUs start, and does not survive a fork.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}

# vLLM keeps its GPU memory until the process ends, so one engine serves all adapters of a backbone.
_started: dict[tuple[Path, str, int], Any] = {}
# It knows an adapter by this number alone, and would serve an earlier one if a number were used again.
# It also refuses a number that comes with another path.
_adapter_ids: dict[tuple[str, str], int] = {}
_request_ids = itertools.count()


class VllmEngine:
    def __init__(self, setup: Setup, longest: int) -> None:
        if not find_spec("vllm"):
            raise UserError(
                "vLLM is not installed; run `make setup VLLM=1` with Python 3.14, or use the transformers engine"
            )
        self.setup = setup
        self.longest = longest

    def identity(self) -> dict[str, Any]:
        libraries = ["torch", *packages_distributions()["vllm"]]  # A build for other hardware can have another name.
        return {"device": hardware.device(), **computed_by(["engines/vllm.py", "model/stack.py"], libraries)}

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        adapter = self.setup.adapter
        rank = self._checked_rank(adapter) if adapter else 0
        key = (self.setup.chat.model.weights, self.setup.dtype, rank)
        if key not in _started:
            _started[key] = self._start(max(len(request.prompt) for request in requests), rank)
        engine = _started[key]
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind

        lora = None
        if adapter:
            name, path = digest_files(adapter), str(adapter.resolve())
            number = _adapter_ids.setdefault((name, path), len(_adapter_ids) + 1)
            lora = LoRARequest(f"{name}-{number}", number, path)
        running = {str(next(_request_ids)): index for index in range(len(requests))}
        for ticket, (prompt, cap, seed) in zip(running, requests, strict=True):
            sampling = SamplingParams(
                temperature=0 if seed is None else self.setup.temperature, seed=seed,
                repetition_penalty=1, max_tokens=cap, detokenize=False,
                stop_token_ids=sorted(self.setup.chat.stop_ids), output_kind=RequestOutputKind.FINAL_ONLY,
            )  # fmt: skip
            engine.add_request(ticket, {"prompt_token_ids": prompt}, sampling, lora_request=lora)
        while running:
            for result in engine.step():
                if result.finished and result.request_id in running:
                    index = running.pop(result.request_id)
                    completion = self.setup.finish(list(result.outputs[0].token_ids))
                    if completion.under(requests[index].cap) is None:
                        raise UserError(
                            f"vLLM ran out of context on a prompt of {len(requests[index].prompt)} tokens; "
                            "shorten the problem, or use the transformers engine"
                        )
                    yield index, completion

    def _start(self, longest_prompt: int, rank: int) -> Any:
        from ctrlcot.model import cuda, stack

        cuda.usable_device()
        gpus = self.setup.resources.gpus_per_stage
        os.environ |= {name: value for name, value in _ENVIRONMENT.items() if name not in os.environ}
        keep_on_loopback(gpus)
        from vllm import EngineArgs, LLMEngine

        # The model's own context, 128k for Llama 3.1, would not fit a 24 GB card. The floor leaves
        # room for the prompts of later calls.
        context = min(self.setup.chat.context, max(longest_prompt, 4096) + self.longest)
        lora = {"enable_lora": True, "max_lora_rank": min(r for r in _LORA_RANKS if r >= rank)} if rank else {}
        arguments = EngineArgs(
            model=str(self.setup.chat.model.weights), dtype=self.setup.dtype, max_model_len=context,
            max_num_seqs=self.setup.resources.batch_size or 256, tensor_parallel_size=gpus,
            load_format="safetensors", trust_remote_code=False, disable_log_stats=True,
            **lora, **stack.vllm_arguments(),
        )  # fmt: skip
        return LLMEngine.from_engine_args(arguments)

    def _checked_rank(self, adapter: Path) -> int:
        """vLLM skips adapter weights whose names it does not know, and then serves the base model."""
        model = self.setup.chat.model
        modules = {f"base_model.model.{name.rpartition('.')[0]}" for name in tensor_shapes(model.weights)}
        strays = sorted({name.partition(".lora_")[0] for name in tensor_shapes(adapter)} - modules)
        if strays:
            raise UserError(f"the adapter's `{strays[0]}` is not in `{model.name}`; train it on this backbone")
        rank = read_json(adapter / "adapter_config.json")["r"]
        if rank > _LORA_RANKS[-1]:
            raise UserError(f"vLLM serves LoRA ranks up to {_LORA_RANKS[-1]}; use the transformers engine")
        return rank


def keep_on_loopback(gpus: int) -> None:
    """Keep vLLM's sockets off the network."""
    from ctrlcot.model import stack

    os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
    hardware.use_loopback()
    if gpus == 1:
        stack.forestall_vllms_store(hardware.device())
