"""Linear layers on oneDNN. PyTorch's default, MKL, runs at half its speed on AMD's processors."""

from functools import partial
from typing import Any

import torch


def product(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(inputs if weight.requires_grad else None, weight)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (inputs, weight), needed, rows = context.saved_tensors, context.needs_input_grad, gradient.flatten(0, -2)
        return (
            product(gradient, weight.T) if needed[0] else None,
            product(rows.T, inputs.flatten(0, -2).T) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
        )


def _forward(linear: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    return _Linear.apply(inputs, linear.weight, linear.bias)


def suits(network: Any) -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    if not on_x86 or network.device.type != "cpu":
        return False
    return network.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _linears(network: Any) -> list[torch.nn.Linear]:
    """Not an adapter's: they are small, and PEFT reads their `weight`."""
    named = network.named_modules() if suits(network) else []
    return [module for name, module in named if type(module) is torch.nn.Linear and ".lora_" not in name]


def accelerate(network: Any) -> Any:
    """For training or scoring. The weights stay as they are."""
    for linear in _linears(network):
        linear.forward = partial(_forward, linear)
    return network


def prepack(network: Any, rows: int) -> Any:
    """For decoding, where laying out the weights again at every step would cost more than the product."""
    for linear in _linears(network):
        packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), rows)
        linear.forward = partial(product, weight=packed, bias=linear.bias)
        del linear.weight
    return network
