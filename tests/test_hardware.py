"""What is made of GPUs that are not here. `nvidia-smi` is a script that prints what its manual shows."""

import os
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from accelerate.utils import environment

from benchmarks.inputs import QWEN_7B
from ctrlcot.config import Decoding, Resources
from ctrlcot.console import UserError
from ctrlcot.engines import generator, vllm
from ctrlcot.engines.vllm_process import share_of_gpu
from ctrlcot.model import cuda, fit, hardware, stack
from ctrlcot.model.network import load_network
from ctrlcot.pruning.classifier import Classifier
from ctrlcot.training.loop import trainer_arguments
from tests.test_training import RECIPE

QWEN_14B = QWEN_7B | {"hidden_size": 5120, "intermediate_size": 13824, "num_hidden_layers": 48}
QWEN_3B = QWEN_7B | {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36}
SLICES = "  MIG 3g.20gb     Device  0: (UUID: MIG-aa)\n  MIG 1c.2g.10gb  Device  1: (UUID: MIG-bb)\n"


@pytest.fixture
def give_gpu(tmp_path, monkeypatch):
    def give(capability=8.9, driver="550.54.15", gb=16, name="Test", count=1, slices=""):
        rows = "".join(f"{n}, GPU-{n}x, {name}, {gb * 1024}, {capability}, {driver}\n" for n in range(count))
        listed = "".join(f"GPU {n}: {name} (UUID: GPU-{n}x)\n" for n in range(count)) + slices
        script = tmp_path / "nvidia-smi"
        script.write_text(f"#!/bin/sh\n[ $1 = -L ] && printf '{listed}' || printf '{rows}'\n")
        script.chmod(0o755)
        hardware._installed.cache_clear()

    with patch.dict(os.environ, PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}"):
        del os.environ["CUDA_VISIBLE_DEVICES"]
        yield give
    hardware._installed.cache_clear()


@pytest.mark.parametrize(
    ("flags", "capability", "family", "dtype"),
    [
        ("avx2 avx512f avx512_bf16", None, "qwen2", "bfloat16"),
        ("avx2 avx512f", None, "qwen2", "float32"),
        ("avx2", 8.0, "gemma2", "bfloat16"),
        ("avx2 avx512f avx512_bf16", 7.5, "qwen2", "float16"),
        ("avx2", 7.0, "gemma3_text", "float32"),
    ],
)
def test_auto_is_the_16_bit_type_that_the_device_has(flags, capability, family, dtype, tmp_path, monkeypatch, give_gpu):
    monkeypatch.setattr(hardware, "CPU_INFO", tmp_path / "cpuinfo")
    hardware.CPU_INFO.write_text(f"flags\t\t: fpu {flags}\nbugs\t\t:\n")
    give_gpu(capability, count=bool(capability))
    assert [hardware.resolve_dtype(given, {"model_type": family}) for given in ("auto", "float32")] == [
        dtype,
        "float32",
    ]


@pytest.mark.parametrize(
    ("visible", "found"),
    [
        (None, [("0", 40), ("MIG-aa", 18), ("MIG-bb", 9)]),
        ("MIG-bb", [("MIG-bb", 9)]),
        ("1", [("MIG-aa", 18)]),
        ("GPU-0", [("0", 40)]),
    ],
)
def test_a_mig_slice_is_a_gpu_with_its_own_memory(visible, found, give_gpu):
    give_gpu(gb=40, count=2, slices=SLICES)
    os.environ |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    assert [(gpu.index_name, gpu.memory // hardware.GB) for gpu in hardware.gpus()] == found


@pytest.mark.parametrize(
    ("built_for", "message"),
    [
        ("13.2", r"needs NVIDIA's driver 580 or later, and this machine has 550\.54\.15; .*STACK=paper"),
        ("12.4", r"cannot use the GPU with driver 550\.54\.15"),
        (None, "built without CUDA"),
    ],
)
def test_a_gpu_that_pytorch_cannot_use_stops_the_run(built_for, message, backbone, tiny_pruner, monkeypatch, give_gpu):
    model = backbone("qwen2").model
    give_gpu()
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for load in (lambda: load_network(model, "float32"), lambda: Classifier(tiny_pruner)):
        with pytest.raises(UserError, match=message):
            load()


@pytest.mark.parametrize(
    ("capability", "kernels", "remedy"),
    [
        (8.9, "sm_50 sm_70 sm_86 sm_90", None),
        (12.0, "sm_50 sm_70 sm_86 sm_90", "STACK=newest"),
        (7.0, "sm_75 sm_90 sm_120 compute_120", "STACK=paper"),
        (13.0, "sm_75 sm_90 sm_120 compute_120", None),
    ],
)
def test_a_card_that_pytorch_has_no_kernels_for_is_told_which_stack_has(
    capability, kernels, remedy, monkeypatch, give_gpu
):
    give_gpu(capability)
    answers = {"is_available": True, "get_arch_list": kernels.split(), "current_device": 0}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    with pytest.raises(UserError, match=f"no kernels for the Test; .*{remedy}") if remedy else nullcontext():
        assert cuda.usable_device().type == "cuda"


@pytest.mark.parametrize(
    ("shape", "billions", "capability", "card_gb", "dtype", "fits"),
    [
        (QWEN_7B, 7.6, 8.9, 24, "auto", True),
        (QWEN_14B, 14.8, 8.0, 40, "auto", True),
        (QWEN_14B, 14.8, 7.0, 32, "auto", True),
        (QWEN_3B, 3.1, 7.5, 15, "auto", True),
        (QWEN_14B, 14.8, 8.9, 24, "auto", False),
        (QWEN_7B, 7.6, 7.5, 15, "auto", False),
        (QWEN_7B, 7.6, 8.9, 24, "float32", False),
    ],
)
def test_the_memory_check_passes_what_fits_and_refuses_what_cannot(
    shape, billions, capability, card_gb, dtype, fits, give_gpu
):
    give_gpu(capability, gb=card_gb)
    model = SimpleNamespace(name="Qwen", config=shape, parameters=lambda: billions * 1e9)
    with nullcontext() if fits else pytest.raises(UserError, match=f"and the GPU has {card_gb} GB; use a smaller"):
        fit.require_backbone_fits(model, dtype)


def test_a_jobs_memory_limit_counts_and_not_the_machines(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    for name, text in {"own": "0::/job/step", "job/memory.max": "4096", "job/step/memory.max": "max"}.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(hardware, "OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(hardware, "CGROUPS", tmp_path)
    assert hardware.host_memory() == 4096


@pytest.mark.parametrize(("name", "off"), [("NVIDIA GeForce RTX 4090", True), ("NVIDIA A100", False)])
def test_training_on_a_machine_of_4090s_switches_peer_to_peer_off(name, off, give_gpu, monkeypatch, tmp_path):
    """Where accelerate's own check fails, it raises unless both variables are set."""
    give_gpu(driver="535.104.05", name=name, count=2)
    os.environ["CUDA_VISIBLE_DEVICES"] = "1"
    monkeypatch.setattr(environment, "get_gpu_info", lambda: ([name] * 2, 2))
    monkeypatch.setattr(environment, "get_driver_version", lambda: "535.104.05")
    trainer_arguments(RECIPE, 1, 0, tmp_path, True, Resources())
    assert (
        {"NCCL_P2P_DISABLE", "NCCL_IB_DISABLE"}.issubset(os.environ) == off != environment.check_cuda_p2p_ib_support()
    )


@pytest.mark.parametrize(
    ("family", "old", "card", "settings", "obstacle"),
    [
        ("qwen2", True, {}, {}, None),
        ("olmo2", False, {}, {}, None),
        ("olmo2", True, {}, {}, "Olmo2ForCausalLM"),
        ("qwen2", False, {}, {"dtype": "float32"}, "float32"),
        ("gemma2", False, {"capability": 7.5}, {}, "float32"),
        ("qwen2", True, {"slices": SLICES}, {}, "MIG"),
        ("qwen2", False, {"slices": SLICES}, {}, None),
        ("qwen2", False, {}, {"CC": "no-such-compiler"}, "C compiler"),
    ],
)
def test_vllm_is_chosen_only_where_it_will_take_the_adapters(
    family, old, card, settings, obstacle, backbone, give_gpu, monkeypatch
):
    chat = backbone(family)
    give_gpu(**card)
    os.environ["CC"] = settings.get("CC", "sh")
    monkeypatch.setattr(hardware.sysconfig, "get_path", lambda _: os.environ["PATH"].split(os.pathsep)[0])
    (hardware.Path(hardware.sysconfig.get_path("")) / "Python.h").touch()
    for module in (generator, vllm):
        monkeypatch.setattr(module, "find_spec", lambda _: True)
    monkeypatch.setattr(stack, "papers_vllm", lambda: old)
    monkeypatch.setattr(stack, "takes_lora", lambda _: False)
    opened = generator.Generator.open(chat, None, Decoding(dtype=settings.get("dtype", "auto")), Resources(), 8)
    assert isinstance(opened.engine, vllm.VllmEngine) == (obstacle is None)
    with pytest.raises(UserError, match=obstacle) if obstacle else nullcontext():
        vllm.require_lora(chat.model, opened.setup.dtype)


@pytest.mark.parametrize(("release", "off"), [("0.7.3", True), ("0.7.3+cpu", True), ("0.36.0", False)])
def test_prefix_caching_is_off_in_the_release_where_it_corrupts_outputs(release, off, tmp_path, monkeypatch):
    (tmp_path / "vllm-0.dist-info").mkdir()
    (tmp_path / "vllm-0.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {release}\n")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert (stack.vllm_arguments().get("enable_prefix_caching") is False) == off


def test_vllm_gets_memory_gb_and_never_more_than_is_free():
    assert [share_of_gpu(*given) for given in [(None, 80, 80), (20, 80, 80), (None, 40, 80)]] == [0.9, 0.25, 0.475]
