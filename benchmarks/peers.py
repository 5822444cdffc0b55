"""Other ways to generate. Each gives its outputs, and the seconds that they took once the model was loaded."""

import json
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import timed
from ctrlcot.engines.base import Request, Setup
from ctrlcot.model import hardware

Outputs = tuple[list[list[int]], float]
VLLM_PYTHON = Path(".venv-vllm/bin/python")
WARM_UP = Request([1, 2], 2)


class Work(NamedTuple):
    setup: Setup
    requests: list[Request]
    samples: int = 1  # One is greedy. With more, each request is sampled so many times.


def _stock(work: Work) -> Any:
    from transformers import AutoModelForCausalLM, GenerationConfig

    setup = work.setup
    network = AutoModelForCausalLM.from_pretrained(
        setup.chat.model.weights, dtype=setup.dtype, device_map=hardware.device()
    )
    sampling = {"do_sample": True, "temperature": setup.temperature, "top_k": 0, "num_return_sequences": work.samples}
    network.generation_config = GenerationConfig(
        eos_token_id=setup.chat.end_of_turn, pad_token_id=0, use_cache=True, **sampling if work.samples > 1 else {}
    )
    return network


def generate(work: Work, size: int) -> Outputs:
    """Batches in the file's order, padded on the left, as TokenSkip's evaluation runs them."""
    (setup, requests, _), network = work, _stock(work)

    def batch(rows: list[Request]) -> list[list[int]]:
        prompts = {"input_ids": [row.prompt for row in rows]}
        padded = setup.chat.tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        whole = network.generate(**padded.to(network.device), max_new_tokens=max(row.cap for row in rows))
        new = whole[:, padded["input_ids"].shape[1] :].tolist()
        return [setup.finish(ids[: row.cap]).ids for ids, row in zip(new, rows, strict=True)]

    batch([WARM_UP])
    return timed(lambda: [ids for at in range(0, len(requests), size) for ids in batch(requests[at : at + size])])


def generate_batch(work: Work, options: dict[str, Any]) -> Outputs:
    """The manager behind `generate_batch`, which unlike that call takes a length for each request."""
    from transformers import ContinuousBatchingConfig

    network = _stock(work)

    def run(manager: Any, rows: list[Request]) -> list[list[int]]:
        tickets = [manager.add_request(row.prompt, max_new_tokens=row.cap) for row in rows]
        done = {result.request_id: result.generated_tokens for result in islice(manager, len(rows) * work.samples)}
        copies = ["", *(f"__child#{number}" for number in range(work.samples - 1))]
        return [work.setup.finish(done[ticket + copy]).ids for ticket in tickets for copy in copies]

    with network.continuous_batching_context_manager(
        generation_config=network.generation_config, continuous_batching_config=ContinuousBatchingConfig(**options)
    ) as manager:
        run(manager, [WARM_UP])
        return timed(lambda: run(manager, work.requests))


def vllm(work: Work) -> Outputs:
    """vLLM's CPU build has an environment of its own, in which this module runs as a script."""
    setup, cores = work.setup, ",".join(map(str, sorted(os.sched_getaffinity(0))))
    job = [str(setup.chat.model.weights), setup.dtype, setup.temperature, work.samples, work.requests]
    settings = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_CPU_KVCACHE_SPACE": "6", "VLLM_CPU_OMP_THREADS_BIND": cores}
    printed = subprocess.check_output(
        [VLLM_PYTHON, "-m", __name__], input=json.dumps(job), text=True, env=os.environ | settings
    )
    outputs, seconds = json.loads(next(line for line in printed.splitlines() if line.startswith("[[[")))
    return [setup.finish(ids).ids for ids in outputs], seconds


def _in_vllm(model: str, dtype: str, temperature: float, samples: int, requests: list[list[Any]]) -> Outputs:
    from vllm import LLM, SamplingParams

    engine = LLM(model, dtype=dtype, max_model_len=1024, enable_prefix_caching=True)

    def run(rows: list[Any]) -> list[list[int]]:
        sampling = [
            SamplingParams(n=samples, temperature=temperature * (samples > 1), max_tokens=cap, detokenize=False)
            for _, cap, _ in rows
        ]
        results = engine.generate([{"prompt_token_ids": prompt} for prompt, _, _ in rows], sampling, use_tqdm=False)
        return [list(output.token_ids) for result in results for output in result.outputs]

    run([WARM_UP])
    return timed(lambda: run(requests))


if __name__ == "__main__":
    hardware.keep_ranks_local()
    print(json.dumps(_in_vllm(*json.load(sys.stdin))), flush=True)
