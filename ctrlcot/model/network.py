"""Loading a causal LM onto the device, ready for the fast paths."""

from typing import Any
from weakref import WeakSet

import torch
from accelerate import init_empty_weights
from transformers import AutoModelForCausalLM

from ctrlcot.model import hardware, linear, stack
from ctrlcot.model.attention import Layout, ordinary, take_over
from ctrlcot.model.cuda import usable_device
from ctrlcot.model.models import Model, stored_dtypes

_16_BITS = {"BF16": torch.bfloat16, "F16": torch.float16}
_networks: WeakSet[Any] = WeakSet()  # Those that are in memory, whether or not anything still uses them.


def read_network(model: Model, dtype: torch.dtype, device: torch.device) -> Any:
    stack.hide_short_bars()
    if _networks:
        hardware.free_unused()
    network = AutoModelForCausalLM.from_pretrained(
        model.weights, dtype=dtype, device_map={"": device}, use_safetensors=True, trust_remote_code=False
    )
    _networks.add(network)
    return network.requires_grad_(False)


def _read_packed(model: Model, dtype: torch.dtype, device: torch.device, training: bool) -> Any:
    """Weights that are stored in 16 bits go to float32 one at a time, so the whole never takes twice the memory."""
    stored, *others = stored_dtypes(model.weights)
    network = read_network(
        model, _16_BITS.get(stored, dtype) if dtype == torch.float32 and not others else dtype, device
    )
    if network.dtype != dtype:
        # Buffers, such as the scale of Gemma's embeddings, are not stored, and were made in the narrow type.
        network.config.dtype = network.config.get_text_config().dtype = dtype
        with init_empty_weights(include_buffers=False):
            buffers = dict(AutoModelForCausalLM.from_config(network.config, dtype=dtype).named_buffers())
        for name in buffers.keys() - network.state_dict().keys():
            network.get_buffer(name).data = buffers[name]
    if ordinary(network):
        linear.pack(network, dtype, training)
    return network.to(dtype) if dtype == torch.float32 else network


def load_network(model: Model, dtype: str, training: bool = False) -> tuple[Any, Layout | None]:
    """The frozen network, and its layout if its attention could be taken over."""
    device, wanted = usable_device(), getattr(torch, dtype)
    packed = linear.suits(device, wanted)
    network = _read_packed(model, wanted, device, training) if packed else read_network(model, wanted, device)
    if device.type == "cpu":
        hardware.keep_freed_memory()
    return network, take_over(network, model.name)


def spare_memory(device: torch.device, limit_gb: float | None) -> int:
    """Bytes for all but the weights. On a CPU it does not vary with load, so neither do results."""
    if limit_gb:
        return int(limit_gb * hardware.GB)
    if device.type != "cuda":
        return hardware.host_memory() // 4
    torch.cuda.empty_cache()
    return max(0, int(0.95 * torch.cuda.mem_get_info(device)[0]) - hardware.GB // 2)
