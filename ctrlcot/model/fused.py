"""A LoRA layer as one operation. PEFT's makes four more passes over the layer's widest tensors."""

from functools import partial
from typing import Any

import torch
from peft.tuners import lora

from ctrlcot.model.linear import Products, products


class _Lora(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: torch.Tensor, down: torch.Tensor, up: torch.Tensor, scale: float, base: Products
    ) -> torch.Tensor:
        # In training the adapter's own weights stay in float32. They are cast for the product, as autocast would.
        down, up = down.to(inputs.dtype), up.to(inputs.dtype)
        low = inputs @ down.T
        context.save_for_backward(inputs, down, up, low)
        context.scale, context.base = scale, base
        return base.forward(inputs).addmm_(low, up.T, alpha=scale)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, down, up, low = context.saved_tensors
        of_low, of_inputs = (gradient @ up).mul_(context.scale), None
        if context.needs_input_grad[0]:
            of_inputs = context.base.backward(gradient).addmm_(of_low, down)
        return of_inputs, of_low.T @ inputs, (low.T @ gradient).mul_(context.scale).T, None, None


def _forward(dtype: torch.dtype, parts: tuple[Any, ...], inputs: torch.Tensor) -> torch.Tensor:
    return _Lora.apply(inputs.flatten(0, -2).to(dtype), *parts).unflatten(0, inputs.shape[:-1])


def fuse(network: Any) -> None:
    """For plain LoRA without dropout, which is all that a recipe can ask for."""
    for layer in network.modules():
        if type(layer) is lora.Linear and type(base := layer.base_layer) is torch.nn.Linear:
            down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
            layer.forward = partial(_forward, base.weight.dtype, (down, up, layer.scaling["default"], products(base)))
