from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from ctrlcot.console import UserError
from ctrlcot.model import hardware
from ctrlcot.model.fit import require_room
from ctrlcot.model.network import load_network
from ctrlcot.pruning.classifier import Classifier


def give_gpu(monkeypatch, capability=8.9, driver="550.54.15"):
    monkeypatch.setattr(hardware, "gpus", lambda: [hardware.Gpu("0", "GPU-0", "Test", 2**34, capability, driver)])


@pytest.mark.parametrize(
    ("flags", "capability", "dtype"),
    [
        ("avx2 avx512f avx512_bf16", None, "bfloat16"),
        ("avx2 avx512f", None, "float32"),
        ("avx2", 8.0, "bfloat16"),
        ("avx2 avx512f avx512_bf16", 7.5, "float32"),
    ],
)
def test_auto_is_bfloat16_where_the_device_that_computes_has_it(flags, capability, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "CPU_INFO", tmp_path / "cpuinfo")
    hardware.CPU_INFO.write_text(f"flags\t\t: fpu {flags}\nbugs\t\t:\n")
    if capability:
        give_gpu(monkeypatch, capability)
    assert (hardware.resolve_dtype("auto"), hardware.resolve_dtype("float32")) == (dtype, "float32")


@pytest.mark.parametrize(
    ("cuda", "message"),
    [
        ("13.2", r"needs NVIDIA's driver 580 or later, and this machine has 550\.54\.15; .*STACK=paper"),
        ("12.4", r"cannot use the GPU with driver 550\.54\.15"),
        (None, "built without CUDA"),
    ],
)
def test_a_gpu_that_pytorch_cannot_use_stops_the_run(cuda, message, backbone, tiny_pruner, monkeypatch):
    model = backbone("qwen2").model
    give_gpu(monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    for load in (lambda: load_network(model, "float32"), lambda: Classifier(tiny_pruner)):
        with pytest.raises(UserError, match=message):
            load()


@pytest.mark.parametrize(
    ("billions", "card_gb", "dtype", "needed"),
    [(7.6, 24, "auto", None), (14.8, 40, "auto", None), (14.8, 24, "auto", 33), (7.6, 24, "float32", 34)],
)
def test_the_memory_check_passes_the_papers_settings_and_refuses_what_cannot_fit(
    billions, card_gb, dtype, needed, monkeypatch
):
    monkeypatch.setattr(hardware, "gpus", lambda: [hardware.Gpu("0", "GPU-0", "Test", card_gb * 2**30, 8.9, "580")])
    model = SimpleNamespace(name="Qwen", parameters=lambda: billions * 1e9)
    with (
        pytest.raises(UserError, match=f"about {needed} GB, and the GPU has {card_gb} GB") if needed else nullcontext()
    ):
        require_room(model, dtype)
