"""Real inference servers, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

# `vllm serve` asks for the version of the package `vllm`, and the CPU build has another name.
_VLLM = """
import importlib.metadata, sys
from ctrlcot.engines.vllm_process import prepare

if __name__ == "__main__":
    prepare(1)
    from vllm.platforms import current_platform
    if current_platform.is_cpu():
        known = importlib.metadata.version
        importlib.metadata.version = lambda name: "0+cpu" if name == "vllm" else known(name)
    from vllm.entrypoints.cli.main import main
    sys.argv += "--dtype float32 --enforce-eager --max-model-len 1024".split()
    main()
"""
# The converter knows tokenizers by a hash. The toy one splits text as SmolLM's does.
_CONVERTER = """
import runpy, sys
sys.path.insert(0, {source!r})
if {toy}:
    from conversion.base import TextModel
    TextModel.get_vocab_base_pre = lambda *_: "smollm"
sys.argv += ["--outtype", "f32"]
runpy.run_path({source!r} + "/convert_hf_to_gguf.py", run_name="__main__")
"""


def _script(file, source):
    file.write_text(f"#!{sys.executable}{source}")
    file.chmod(0o755)


def environment(folder, toy=False):
    """One in which the docs' commands run in float32, on little memory, and keep their files in the folder."""
    (folder := folder / "tools").mkdir()
    _script(folder / "vllm", _VLLM)
    _script(folder / "convert_hf_to_gguf.py", _CONVERTER.format(source=os.environ.get("LLAMA_CPP"), toy=toy))
    return {
        "PATH": os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(__file__).parent.parent),
        "LLAMA_CPP": str(folder),
        "VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_NO_USAGE_STATS": "1",
        "LLAMA_ARG_CACHE_TYPE_K": "f32", "LLAMA_ARG_CACHE_TYPE_V": "f32", "LLAMA_ARG_FLASH_ATTN": "off",
        "LLAMA_ARG_CTX_SIZE": "2048", "LLAMA_ARG_THREADS": "1",
        "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_NO_CLOUD": "1",
    }  # fmt: skip


def require_llama_cpp():
    if not (shutil.which("llama-server") and shutil.which("ollama") and os.environ.get("LLAMA_CPP")):
        pytest.fail("put llama-server and ollama on the PATH, and llama.cpp's source in LLAMA_CPP")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def post(url, **body):
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


@contextmanager
def started(commands, port, folder, variables):
    """Run shell commands, of which the last is a server. Yields its address once it has loaded the model."""
    url, variables = f"http://127.0.0.1:{port}", os.environ | variables
    server = subprocess.Popen(["bash", "-ec", commands], cwd=folder, env=variables, start_new_session=True)
    try:
        while True:
            assert server.poll() is None, "the server has ended"
            with suppress(OSError), urlopen(f"{url}/v1/models"):
                break
            time.sleep(0.1)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
