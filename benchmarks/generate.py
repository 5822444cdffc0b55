"""The in-process engine against transformers' `generate` and `generate_batch`, and against vLLM."""

import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import inputs
from benchmarks.measure import Rows, agreeing, row, timed
from ctrlcot.core import hardware, prompts
from ctrlcot.core.chat import Chat
from ctrlcot.core.config import Resources
from ctrlcot.engines.base import Engine, Request, Setup
from ctrlcot.engines.local import LocalEngine
from ctrlcot.engines.vllm import VllmEngine
from ctrlcot.tools.probe import isolated

Outputs = tuple[list[list[int]], float]  # and the seconds that they took, once the model was loaded
_VLLM_PYTHON = Path(".venv-vllm/bin/python")
_CAP = 256


def _on_engine(engine: Engine, requests: list[Request]) -> Outputs:
    list(engine.generate([Request([1, 2], 2)]))
    done, seconds = timed(lambda: dict(engine.generate(requests)))
    return [done[index].ids for index in range(len(requests))], seconds


def _ours(setup: Setup, requests: list[Request]) -> Outputs:
    return _on_engine(LocalEngine(setup), requests)


def _stock(setup: Setup, attention: str) -> Any:
    from transformers import AutoModelForCausalLM, GenerationConfig

    network = AutoModelForCausalLM.from_pretrained(
        setup.chat.model.weights, dtype=setup.dtype, device_map=hardware.device(), attn_implementation=attention
    )
    network.generation_config = GenerationConfig(eos_token_id=setup.chat.end_of_turn, pad_token_id=0)
    return network


def _generate(setup: Setup, requests: list[Request], size: int) -> Outputs:
    """Batches in the file's order, padded on the left, as TokenSkip's evaluation runs them."""
    network, pad = _stock(setup, "sdpa"), setup.chat.tokenizer.pad

    def batch(rows: list[Request]) -> list[list[int]]:
        padded = pad({"input_ids": [row.prompt for row in rows]}, padding_side="left", return_tensors="pt")
        whole = network.generate(**padded.to(network.device), max_new_tokens=max(row.cap for row in rows))
        new = whole[:, padded["input_ids"].shape[1] :].tolist()
        return [setup.finish(ids[: row.cap]).ids for ids, row in zip(new, rows, strict=True)]

    batch([Request([1, 2], 2)])
    return timed(lambda: [ids for at in range(0, len(requests), size) for ids in batch(requests[at : at + size])])


def _generate_batch(setup: Setup, requests: list[Request]) -> Outputs:
    """The manager behind `generate_batch`, which unlike that call takes a length for each request."""
    import transformers

    network = _stock(setup, "paged|sdpa" if transformers.__version__ >= "5" else "sdpa_paged")
    manager = network.init_continuous_batching(generation_config=network.generation_config)
    manager.start()

    def run(rows: list[Request]) -> list[list[int]]:
        tickets = [manager.add_request(row.prompt, max_new_tokens=row.cap) for row in rows]
        done = {result.request_id: result.generated_tokens for result in islice(manager, len(rows))}
        return [done[ticket][: row.cap] for ticket, row in zip(tickets, rows, strict=True)]

    try:
        run([Request([1, 2], 2)])
        return timed(lambda: run(requests))
    finally:
        manager.stop()


def _against(ours: Outputs, peer: Outputs, dtype: str, peer_name: str) -> dict[str, Any]:
    pairs = list(zip(ours[0], peer[0], strict=True))
    same = fmean(a == b for a, b in pairs)
    if dtype == "float32":
        agreeing(same, 0.95, "the outputs")
    else:
        # With random weights in bfloat16, near ties soon send the two sides down different paths.
        agreeing(fmean(a[:1] == b[:1] for a, b in pairs), 0.5, "the first tokens")
    tokens = sum(map(len, ours[0]))
    return row(tokens, "tokens", ours[1], peer[1], peer_name=peer_name, prompts=len(pairs), same_outputs=same)


def _smol() -> Setup:
    return Setup(Chat(inputs.SMOL), None, "float32", Resources())


def on_cpu() -> Rows:
    setup, problems, rows = _smol(), inputs.gsm8k(), {}
    for name, count in {"generate_cpu_small": 2, "generate_cpu": 12}.items():
        given = [prompts.plain(problem.question) for problem in problems[100 : 100 + 4 * count]]
        given += [prompts.tier(problem, tier) for problem in problems[:count] for tier in prompts.TIERS]
        requests = [Request(setup.chat.prompt_ids(prompt), _CAP) for prompt in given]
        ours = _ours(setup, requests)
        rows[name] = _against(ours, _generate(setup, requests, 16), setup.dtype, "generate, batch 16")
    if _VLLM_PYTHON.exists():
        printed = subprocess.check_output([_VLLM_PYTHON, "-m", __name__], input=json.dumps(requests), text=True)
        rows["generate_cpu_vllm"] = _against(
            ours, json.loads(printed.splitlines()[-1]), setup.dtype, "vLLM for the CPU"
        )
    return rows


def on_gpu(shape: dict[str, Any] = inputs.QWEN_7B, counts: tuple[int, int] = (64, 2048), scale: float = 1) -> Rows:
    """Each side has a process of its own, and so the whole GPU."""
    text, rows = inputs.RandomText(shape["vocab_size"], scale), {}
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(Chat(isolated(inputs.random_qwen, Path(folder), shape)[0]), None, shape["dtype"], Resources())
        for name, count in zip(("generate_gpu_small", "generate_gpu"), counts, strict=True):
            requests = [Request(text.prompt(), len(text.output())) for _ in range(count)]
            ours = isolated(_ours, setup, requests)[0]
            rows[name] = _against(ours, isolated(_generate, setup, requests, 32)[0], setup.dtype, "generate, batch 32")
        continuous = isolated(_generate_batch, setup, requests)[0]
    return rows | {"generate_gpu_continuous": _against(ours, continuous, setup.dtype, "generate_batch")}


if __name__ == "__main__":
    # vLLM's CPU build has an environment of its own.
    print(json.dumps(_on_engine(VllmEngine(_smol(), _CAP), [Request(*request) for request in json.load(sys.stdin)])))
