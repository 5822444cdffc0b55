"""The in-process engine against vLLM, and against transformers' `generate_batch` and `generate`."""

from statistics import fmean
from typing import Any

from benchmarks import inputs, peers
from benchmarks.measure import Rows, agreeing, row, timed
from benchmarks.peers import Outputs, Work
from ctrlcot import task
from ctrlcot.commands.probe import isolated
from ctrlcot.config import Resources
from ctrlcot.console import UserError
from ctrlcot.engines.base import Request, Setup
from ctrlcot.engines.local import LocalEngine
from ctrlcot.model import hardware
from ctrlcot.model.chat import Chat
from ctrlcot.task import Prompt

# Its SDPA attends from every token of a batch to every key, so it is given small batches.
_CONTINUOUS: dict[str, dict[str, Any]] = {
    "cpu": {"max_batch_tokens": 256, "page_size": 32, "max_memory_percent": 0.4},
    "cuda": {"max_batch_tokens": 1024, "max_requests_per_batch": 128},
}


def _ours(work: Work) -> Outputs:
    engine = LocalEngine(work.setup)
    requests = [request for request in work.requests for _ in range(work.samples)]
    if work.samples > 1:
        requests = [request._replace(seed=seed) for seed, request in enumerate(requests)]
    list(engine.generate([peers.WARM_UP]))
    done, seconds = timed(lambda: dict(engine.generate(requests)))
    return [done[index].ids for index in range(len(requests))], seconds


def _against(work: Work, ours: Outputs, peer: Outputs, peer_name: str) -> dict[str, Any]:
    """Each side's speed is from the tokens that it wrote."""
    pairs, dtype = list(zip(ours[0], peer[0], strict=True)), work.setup.dtype
    tokens, theirs = sum(map(len, ours[0])), sum(map(len, peer[0]))
    agreeing(min(tokens, theirs) / max(tokens, theirs), 0.85, "the number of tokens")
    facts: dict[str, Any] = {"peer_name": peer_name, "dtype": dtype, "outputs": len(pairs)}
    if work.samples == 1:
        facts["same_outputs"] = fmean(a == b for a, b in pairs)
        if dtype == "float32":
            agreeing(facts["same_outputs"], 0.95, "the outputs")
        else:
            # In bfloat16, near ties soon send the two sides down different paths.
            agreeing(fmean(a[:1] == b[:1] for a, b in pairs), 0.5, "the first tokens")
    return row(tokens, "tokens", ours[1], peer[1] * tokens / theirs, **facts)


def _on_cpu(name: str, given: list[Prompt], cap: int = 128, samples: int = 1) -> Rows:
    if not peers.VLLM_PYTHON.exists():
        raise UserError("this row needs vLLM for the CPU; `make bench` installs it")
    setup = Setup(Chat(inputs.OLMO), None, hardware.resolve_dtype("auto", inputs.OLMO.config), Resources())
    work = Work(setup, [Request(setup.chat.prompt_ids(prompt), cap) for prompt in given], samples)
    ours, vllm = isolated(_ours, work)[0], peers.vllm(work)
    continuous = isolated(peers.generate_batch, work, _CONTINUOUS["cpu"])[0]
    return {
        f"{name}_vllm": _against(work, ours, vllm, "vLLM for the CPU"),
        f"{name}_continuous": _against(work, ours, continuous, "generate_batch"),
    }


def _questions(count: int) -> list[Prompt]:
    return [task.plain(problem.question) for problem in inputs.gsm8k("train")[100 : 100 + count]]


def on_cpu() -> Rows:
    return _on_cpu("generate_cpu", _questions(96))


def on_cpu_small() -> Rows:
    return _on_cpu("generate_cpu_small", _questions(4))


def on_cpu_shared() -> Rows:
    """Three worked examples come before each of 6 questions, and each is sampled 8 times."""
    shown = "".join(f"{p.question}\n{task.target(p.reference, p.gold)}\n\n" for p in inputs.gsm8k("train")[:3])
    return _on_cpu("generate_cpu_shared", [Prompt(shown + prompt.text) for prompt in _questions(6)], 64, 8)


def on_gpu(name: str, count: int, shape: dict[str, Any] = inputs.QWEN_7B, scale: float = 1) -> Rows:
    """Each side has a process of its own, and so the whole GPU. `generate` is too slow for a large input."""
    text = inputs.RandomText(shape["vocab_size"], scale)
    setup = Setup(Chat(inputs.random_qwen(shape)), None, shape["dtype"], Resources())
    work = Work(setup, [Request(text.prompt(), len(text.output())) for _ in range(count)])
    ours = isolated(_ours, work)[0]
    if name.endswith("continuous"):
        peer = isolated(peers.generate_batch, work, _CONTINUOUS["cuda"])[0]
        return {name: _against(work, ours, peer, "generate_batch")}
    return {name: _against(work, ours, isolated(peers.generate, work, 32)[0], "generate, batch 32")}
