import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from ctrlcot.model import linear

pytestmark = pytest.mark.skipif(not linear.suits(torch.device("cpu"), torch.float32), reason="only x86 packs weights")


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("stored", "size"), [("bfloat16", 0.02), ("bfloat16", 1e-7), ("bfloat16", 1e6), ("float32", 1)]
)
def test_packed_weights_lose_nothing_even_where_float16_cannot_hold_them(stored, size, training):
    torch.manual_seed(0)
    weight, inputs = (torch.randn(300, 200) * size).to(getattr(torch, stored)), torch.randn(5, 200)
    layer, wanted = torch.nn.Linear(200, 300, bias=False), inputs.double() @ weight.double().T
    layer.weight = torch.nn.Parameter(weight, requires_grad=False)
    linear._pack(layer, torch.float32, training, shared=False, roomy=True)
    assert torch.dist(layer(inputs), wanted) < 1e-6 * wanted.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("memory", "copied"), [(10**9, True), (10**5, False)])
def test_training_keeps_a_second_copy_only_where_there_is_room_and_gets_the_same_gradient(
    dtype, memory, copied, monkeypatch
):
    if not linear.suits(torch.device("cpu"), dtype):
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(linear, "host_memory", lambda: memory)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(200, 300, dtype=dtype)).requires_grad_(False)
    network.get_input_embeddings = lambda: None
    inputs, gradient = torch.randn(5, 200, dtype=dtype, requires_grad=True), torch.randn(5, 300, dtype=dtype)
    wanted = network(inputs).detach().float(), (gradient @ network[0].weight).float()
    linear.pack(network, dtype, training=True)
    assert hasattr(network[0], "packed") == copied
    outputs = network(inputs)
    outputs.backward(gradient)
    for found, right in zip((outputs, inputs.grad), wanted, strict=True):
        assert torch.dist(found.float(), right) < 4 * torch.finfo(dtype).eps * right.norm()


def test_a_16_bit_model_runs_in_float32_in_little_more_memory_than_its_file(backbone, tmp_path):
    config = LlamaConfig(vocab_size=512, hidden_size=1024, intermediate_size=2048, num_hidden_layers=16)
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).to_empty(device="cpu")
    for weight in network.parameters():
        weight.data.fill_(0.25)
    network.save_pretrained(tmp_path)
    script = f"""if True:
        import re
        from ctrlcot.model.models import Model
        from ctrlcot.model.network import load_network
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        load_network(Model({backbone("llama", "bfloat16").model.name!r}), "float32")
        before = peak()
        load_network(Model({str(tmp_path)!r}), "float32")
        print(peak() - before)
    """
    taken = int(subprocess.check_output([sys.executable, "-c", script]))
    assert 0.8 < taken / (tmp_path / "model.safetensors").stat().st_size < 1.7  # A float32 copy alone would be 2.
