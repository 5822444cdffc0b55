"""A LoRA layer as one operation. PEFT's makes four more passes over the layer's widest tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from peft.tuners import lora

from ctrlcot.core import onednn


class _Lora(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, down: torch.Tensor, up: torch.Tensor,
        base: torch.nn.Linear, product: Callable[..., torch.Tensor],
    ) -> torch.Tensor:  # fmt: skip
        low = inputs @ down.T
        context.save_for_backward(inputs, down, up, low)
        context.weight, context.product = base.weight, product
        return product(inputs, base.weight, base.bias).addmm_(low, up.T)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, down, up, low = context.saved_tensors
        of_low, of_inputs = gradient @ up, None
        if context.needs_input_grad[0]:
            of_inputs = context.product(gradient, context.weight.T).addmm_(of_low, down)
        return of_inputs, of_low.T @ inputs, (low.T @ gradient).T, None, None


def _forward(layer: Any, product: Callable[..., torch.Tensor], inputs: torch.Tensor) -> torch.Tensor:
    # The adapter's own weights stay in float32. They are cast for the product, as autocast would.
    dtype = layer.base_layer.weight.dtype
    down, up = layer.lora_A["default"].weight * layer.scaling["default"], layer.lora_B["default"].weight
    rows = _Lora.apply(inputs.flatten(0, -2).to(dtype), down.to(dtype), up.to(dtype), layer.base_layer, product)
    return rows.unflatten(0, inputs.shape[:-1])


def fuse(network: Any) -> None:
    """For plain LoRA without dropout, which is all that a recipe can ask for."""
    product = onednn.product if onednn.suits(network) else torch.nn.functional.linear
    for layer in network.modules():
        if type(layer) is lora.Linear and type(layer.base_layer) is torch.nn.Linear:
            layer.forward = partial(_forward, layer, product)
