"""Real vLLM, in process and as a server. Run with `make test-vllm`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from ipaddress import ip_address

import psutil
import pytest
from safetensors.torch import load_file, save_file

from ctrlcot import task
from ctrlcot.console import UserError
from ctrlcot.engines.base import Request
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.model.stack import papers_vllm, takes_lora, vllms_lora_architectures
from tests import tiny
from tests.conftest import SMOL
from tests.reference import CAPS, PROMPTS, greedy, opened, random_adapter

pytestmark = pytest.mark.vllm
VLLM = {"engine": "vllm"}


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")


@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_outputs_are_greedy_and_end_at_any_stop_id(backbone, family):
    chat = backbone(family)
    chat.stop_ids |= {ids[-1] for ids, _ in greedy(chat)[:2]}
    assert opened(chat, decoding=VLLM).generate(PROMPTS, CAPS, "") == greedy(chat)


def test_a_real_model_gives_the_same_tokens_as_transformers():
    chat, given = Chat(Model(SMOL)), [task.plain("What is 2 + 3?"), task.with_budget("What is 7 * 3?", 9)]
    assert opened(chat, decoding=VLLM).generate(given, [20, 12], "") == greedy(chat, given, [20, 12])


def test_samples_follow_their_seeds_and_the_hard_limit_holds(backbone):
    generator, problem = opened(backbone("qwen2"), decoding=VLLM), tiny.problems()[0]
    first, again = (generator.generate(PROMPTS[:1] * 2, [8] * 2, "", [1, 2]) for _ in range(2))
    assert first == again and first[0] != first[1]
    jobs = [Job(problem, "", prompt, 40) for prompt in PROMPTS[:4]]
    limited = write_within(generator, "", jobs, [5] * 4)
    assert limited == write_within(opened(generator.chat), "", jobs, [5] * 4) and limited[0].stop == "limit"


def test_each_adapter_answers_for_itself_even_at_the_same_path(backbone, tmp_path, cache):
    chat, seen = backbone("qwen2"), []
    for seed in (0, 1):
        adapter = random_adapter(chat, tmp_path, seed)
        seen.append(opened(chat, adapter, decoding=VLLM).generate(PROMPTS, CAPS, ""))
        assert seen[-1] == greedy(chat, adapter=adapter)
    assert greedy(chat) != seen[0] != seen[1]
    moved = shutil.copytree(adapter, tmp_path.with_name("moved"))
    assert opened(chat, moved, cache, VLLM).generate(PROMPTS, CAPS, "") == seen[1]


def test_an_adapter_with_foreign_module_names_is_refused(backbone, tmp_path):
    chat = backbone("qwen2")
    weights = random_adapter(chat, tmp_path, 0) / "adapter_model.safetensors"
    save_file({name.replace("layers", "language_model.layers"): w for name, w in load_file(weights).items()}, weights)
    with pytest.raises(UserError, match="train it on this backbone"):
        opened(chat, tmp_path, decoding=VLLM).generate(PROMPTS, CAPS, "")


def test_nothing_listens_beyond_loopback(backbone):
    generator = opened(backbone("qwen2"), decoding=VLLM)
    generator.generate(PROMPTS[:1], [2], "")
    links = [link for child in psutil.Process().children(recursive=True) for link in child.net_connections()]
    listening = [link.laddr.ip for link in links if link.status == "LISTEN"]
    assert listening  # gloo has a socket even with one rank
    assert all(ip_address(address).is_loopback for address in listening), listening


def test_the_openai_client_gets_the_same_tokens_from_vllms_own_server(taught, tmp_path):
    chat = Chat(Model(str(taught)))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # `vllm serve` asks for the version of the package `vllm`, and the CPU build has another name.
    script = (
        "from ctrlcot.engines.vllm_process import prepare; prepare(1); "
        "import runpy; runpy.run_module('vllm.entrypoints.openai.api_server', run_name='__main__')"
    )
    options = f"--host 127.0.0.1 --port {port} --dtype float32 --enable-lora --enforce-eager"
    if papers_vllm():
        options += " --swap-space 0 --disable-frontend-multiprocessing --return-tokens-as-token-ids"
    server = subprocess.Popen(
        [sys.executable, "-c", script, "--model", taught, *options.split()],
        env=os.environ | {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"},
        start_new_session=True,
    )
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)) if server.poll() is None else pytest.fail("no server"):
            time.sleep(0.5)
        decoding, caps = {"engine": "openai", "base_url": f"http://127.0.0.1:{port}/v1"}, [5, 60] * 3
        adapter = random_adapter(chat, tmp_path, 0, alpha=48)
        served = [opened(chat, each, decoding=decoding).generate(PROMPTS[:6], caps, "") for each in (None, adapter)]
        assert served == [greedy(chat, PROMPTS[:6], caps, each) for each in (None, adapter)]
        assert served[0] != served[1] and any(stopped for _, stopped in served[0])
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_one_process_at_a_time_serves_the_api_and_none_outlives_it(backbone, tmp_path):
    """The script has no main guard. Its first call starts vLLM without LoRA, and its second needs an adapter."""
    chat = backbone("qwen2")
    script = f"""if True:
        import pathlib, psutil
        from ctrlcot import Reasoner
        from ctrlcot.config import Decoding, Resources
        from ctrlcot.model.chat import Chat
        from ctrlcot.model.models import Model

        chat = Chat(Model({chat.model.name!r}))
        adapters = {{"bfr": pathlib.Path({str(random_adapter(chat, tmp_path, 0))!r})}}
        reasoner = Reasoner(chat, adapters, Decoding(engine="vllm", dtype="float32"), Resources())
        seen = []
        for call in [reasoner.recover, lambda questions, _, cap: reasoner.solve(questions, None, cap)] * 2:
            call(["How many?"], ["7"], 4)
            seen += [child.pid for child in psutil.Process().children()]
        del reasoner, call
        print([seen.index(pid) for pid in seen], psutil.Process().children())
    """
    (tmp_path / "script.py").write_text(script)
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "[0, 1, 1, 1] []\n"


def test_a_batch_that_is_left_half_read_gives_nothing_to_the_next(backbone):
    generator = opened(chat := backbone("qwen2"), decoding=VLLM)
    next(generator.engine.generate([Request([5] * n, n) for n in range(1, 9)]))
    assert generator.generate(PROMPTS, CAPS, "") == greedy(chat)


def test_the_architectures_that_auto_trusts_take_adapters():
    assert [name for name in vllms_lora_architectures() if not takes_lora(name)] == []
    assert not takes_lora("Olmo2ForCausalLM" if papers_vllm() else "MambaForCausalLM")


def test_two_ranks_of_the_papers_vllm_meet_in_a_file():
    if not papers_vllm():
        pytest.skip("later releases meet in a file by themselves")
    script = (
        "from ctrlcot.engines.vllm_process import prepare; prepare(2); from vllm.executor import "
        "mp_distributed_executor as executor; "
        "print(executor.MultiprocessingDistributedExecutor._init_executor.__globals__"
        "['get_distributed_init_method']('127.0.0.1', 1))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].startswith("file:///")
