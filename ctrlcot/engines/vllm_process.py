"""The process in which vLLM runs. It frees its GPU only when its process ends."""

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from ctrlcot.console import UserError
from ctrlcot.engines.base import Request
from ctrlcot.model import hardware, stack

_ENVIRONMENT = {
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # This process is the engine's own already.
    # CUDA is up by the time that the workers for several GPUs start, and does not survive a fork.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
_MOST_OF_A_GPU = 0.9  # vLLM's own default


class Start(NamedTuple):
    weights: str
    dtype: str
    gpus: int
    rows: int
    memory: float | None  # bytes on each GPU, with the weights
    context: int
    rank: int  # 0 if there is no adapter

    def serves(self, other: "Start") -> bool:
        return self[:-2] == other[:-2] and self.context >= other.context and self.rank >= other.rank


class Batch(NamedTuple):
    requests: Sequence[Request]
    temperature: float
    stop_ids: list[int]
    adapter: tuple[str, str] | None  # the hash of its files, and its folder


def prepare(gpus: int) -> None:
    """Keep vLLM's sockets off the network."""
    os.environ |= {name: value for name, value in _ENVIRONMENT.items() if name not in os.environ}
    hardware.keep_ranks_local()
    stack.forestall_vllms_store(hardware.device(), gpus)


def share_of_gpu(wanted: float | None, free: int, total: int) -> float:
    """vLLM is told a share of the whole card, and fails if that much is not free."""
    return min(wanted / total if wanted else _MOST_OF_A_GPU, 0.95 * free / total)


def _started(start: Start) -> Any:
    import torch

    from ctrlcot.model.cuda import usable_device

    on_gpu = usable_device().type == "cuda"
    prepare(start.gpus)
    from vllm import EngineArgs, LLMEngine

    options = stack.vllm_arguments() | ({"enable_lora": True, "max_lora_rank": start.rank} if start.rank else {})
    if on_gpu:
        options["gpu_memory_utilization"] = share_of_gpu(start.memory, *torch.cuda.mem_get_info())
    arguments = EngineArgs(
        model=start.weights, dtype=start.dtype, max_model_len=start.context, max_num_seqs=start.rows,
        tensor_parallel_size=start.gpus, load_format="safetensors", trust_remote_code=False, disable_log_stats=True,
        **options,
    )  # fmt: skip
    return LLMEngine.from_engine_args(arguments)


class _Vllm:
    def __init__(self, start: Start) -> None:
        self.engine, self.tickets = _started(start), itertools.count()
        # It knows an adapter by a number alone, and would serve an earlier one if a number were used again.
        # It also refuses a number that comes with another path.
        self.numbers: dict[tuple[str, str], int] = {}

    def generate(self, batch: Batch) -> Iterator[tuple[int, list[int]]]:
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind

        lora = None
        if batch.adapter:
            number = self.numbers.setdefault(batch.adapter, len(self.numbers) + 1)
            lora = LoRARequest(f"{batch.adapter[0]}-{number}", number, batch.adapter[1])
        running = {str(next(self.tickets)): index for index in range(len(batch.requests))}
        for ticket, (prompt, cap, seed) in zip(running, batch.requests, strict=True):
            sampling = SamplingParams(
                temperature=0 if seed is None else batch.temperature, seed=seed, repetition_penalty=1, max_tokens=cap,
                detokenize=False, stop_token_ids=batch.stop_ids, output_kind=RequestOutputKind.FINAL_ONLY,
            )  # fmt: skip
            self.engine.add_request(ticket, {"prompt_token_ids": prompt}, sampling, lora_request=lora)
        while running:
            for result in self.engine.step():
                if result.finished:
                    yield running.pop(result.request_id), list(result.outputs[0].token_ids)


def _serve(pipe: Connection) -> None:
    """It ends when the other end closes, as that does however the caller ends."""
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        try:
            vllm = _Vllm(pipe.recv())
            while True:
                for result in vllm.generate(pipe.recv()):
                    pipe.send(result)
        except UserError as error:
            pipe.recv()  # The caller reads nothing until it has sent its batch.
            pipe.send(error)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
