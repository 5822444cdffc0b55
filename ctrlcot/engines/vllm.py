"""The vLLM engine: when it can serve a backbone, and the one process that it has at a time."""

import multiprocessing
import os
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ctrlcot.config import VLLM_RANKS
from ctrlcot.console import UserError
from ctrlcot.engines.base import Completion, Request, Setup
from ctrlcot.engines.vllm_process import Batch, Start
from ctrlcot.model import hardware, stack
from ctrlcot.model.models import Model, tensor_shapes
from ctrlcot.store.digest import PACKAGE, computed_by, digest_files
from ctrlcot.store.files import read_json


def _rank(adapter: Path | None) -> int:
    return read_json(adapter / "adapter_config.json")["r"] if adapter else 0


def _architecture(model: Model) -> str:
    return (model.config.get("architectures") or [""])[0]


def _obstacle(dtype: str, rank: int) -> str | None:
    """What keeps vLLM from serving any adapter here."""
    if rank > VLLM_RANKS[-1]:
        return f"it serves LoRA ranks up to {VLLM_RANKS[-1]}"
    if not (gpus := hardware.gpus()):
        return None
    obstacles = {
        "its LoRA kernels do not take float32": dtype == "float32",
        "its LoRA kernels need a V100 or a later GPU": gpus[0].capability < 7,
        "its kernels are built with a C compiler and Python's headers, and one is missing": not hardware.can_compile(),
        "this release cannot read the name of a MIG device": gpus[0].uuid.startswith("MIG-") and stack.papers_vllm(),
    }
    return next((obstacle for obstacle, present in obstacles.items() if present), None)


def doubt(setup: Setup) -> str | None:
    """Why `auto` should not choose vLLM. A backbone is judged with adapters in mind, so all its rows get one engine."""
    if (architecture := _architecture(setup.chat.model)) not in stack.vllms_lora_architectures():
        return f"this release is not known to serve adapters of {architecture}"
    return _obstacle(setup.dtype, _rank(setup.adapter))


def require_lora(model: Model, dtype: str, rank: int = 0) -> None:
    """For those who ask for vLLM by name: refuse now what would fail once an adapter has been trained."""
    _require_vllm()
    obstacle, architecture = _obstacle(dtype, rank), _architecture(model)
    if not obstacle and architecture not in stack.vllms_lora_architectures() and not stack.takes_lora(architecture):
        obstacle = f"this release has no LoRA for {architecture}"
    if obstacle:
        raise UserError(f"vLLM cannot serve adapters of `{model.name}`, as {obstacle}; use the transformers engine")


def _require_vllm() -> None:
    if not find_spec("vllm"):
        raise UserError(
            "vLLM is not installed; run `make setup VLLM=1` with Python 3.14, or use the transformers engine"
        )


class _Process:
    """It is started as a module, since `multiprocessing` would run the caller's script again from the top."""

    def __init__(self, start: Start) -> None:
        self.start, (self.pipe, theirs) = start, multiprocessing.Pipe()
        path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "ctrlcot.engines.vllm_process", str(theirs.fileno())],
            pass_fds=[theirs.fileno()], env=os.environ | {"PYTHONPATH": path}, stdout=sys.__stderr__,
        )  # fmt: skip
        theirs.close()
        self.close = weakref.finalize(self, _end, self.pipe, self.child)
        self.pipe.send(start)


def _end(pipe: Any, child: subprocess.Popen) -> None:
    pipe.close()
    child.wait()


# The process that is running, if an engine still holds it. It serves every adapter of its backbone.
_running: "weakref.WeakSet[_Process]" = weakref.WeakSet()


class VllmEngine:
    def __init__(self, setup: Setup, longest: int) -> None:
        _require_vllm()
        self.setup, self.longest = setup, longest
        self._process = next(iter(_running), None)

    def identity(self) -> dict[str, Any]:
        libraries = ["torch", *packages_distributions()["vllm"]]  # A build for other hardware can have another name.
        modules = ["engines/vllm.py", "engines/vllm_process.py", "model/stack.py"]
        return {"device": hardware.device(), **computed_by(modules, libraries)}

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        setup, left = self.setup, len(requests)
        adapter = self._checked(setup.adapter) if setup.adapter else None
        process = self._process = self._serving(requests)
        try:
            process.pipe.send(Batch(requests, setup.temperature, sorted(setup.chat.stop_ids), adapter))
            while left:
                if isinstance(result := process.pipe.recv(), UserError):
                    raise result
                index, completion = result[0], setup.finish(result[1])
                if completion.under(requests[index].cap) is None:
                    raise UserError("vLLM broke off an output; see above, or use the transformers engine")
                left -= 1
                yield index, completion
        except (EOFError, ConnectionError):
            raise UserError("vLLM's process ended, as shown above; finished work is kept") from None
        finally:
            if left:  # What it has yet to send would pass for the next batch's outputs.
                self.release()

    def release(self) -> None:
        for process in list(_running):
            process.close()
        _running.clear()

    def _serving(self, requests: Sequence[Request]) -> _Process:
        setup, resources, rank = self.setup, self.setup.resources, _rank(self.setup.adapter)
        model, gpus = setup.chat.model, resources.gpus_per_stage
        # The model's own context, 128k for Llama 3.1, would not fit a 24 GB card. The floor is room for later calls.
        context = max(4096 + self.longest, *(len(request.prompt) + request.cap for request in requests))
        memory = resources.memory_gb and resources.memory_gb * hardware.GB + 2 * model.parameters() / gpus
        start = Start(
            str(model.weights), setup.dtype, gpus, resources.batch_size or 256, memory,
            min(setup.chat.context, context), rank and min(r for r in VLLM_RANKS if r >= rank),
        )  # fmt: skip
        if process := next((process for process in _running if process.start.serves(start)), None):
            return process
        self.release()
        hardware.free_unused()
        _running.add(process := _Process(start))
        return process

    def _checked(self, adapter: Path) -> tuple[str, str]:
        """vLLM skips adapter weights whose names it does not know, and then serves the base model."""
        model = self.setup.chat.model
        require_lora(model, self.setup.dtype, _rank(adapter))
        modules = {f"base_model.model.{name.rpartition('.')[0]}" for name in tensor_shapes(model.weights)}
        strays = sorted({name.partition(".lora_")[0] for name in tensor_shapes(adapter)} - modules)
        if strays:
            raise UserError(f"the adapter's `{strays[0]}` is not in `{model.name}`; train it on this backbone")
        return digest_files(adapter), str(adapter.resolve())
