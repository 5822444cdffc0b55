"""Linear layers on an x86 processor. PyTorch's default, MKL, runs at as little as half the speed on AMD's."""

import ctypes
import math
import mmap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn.functional import linear as _default

from ctrlcot.model.hardware import host_memory

Product = Callable[[torch.Tensor], torch.Tensor]
# oneDNN lays a weight out for a number of rows, and the layout serves any other number too.
_TYPICAL_ROWS = 96
# The share of the machine's memory that a second copy of the weights may take.
_SECOND_COPY_SHARE = 1 / 8


class Products(NamedTuple):
    """A frozen layer: its output from its input, and its input's gradient from its output's."""

    forward: Product
    backward: Product


def suits(device: torch.device, dtype: torch.dtype) -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    if not on_x86 or device.type != "cpu":
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _onednn(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def _reordered(weight: torch.Tensor, bias: torch.Tensor | None = None) -> Product:
    return partial(_onednn, weight=torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS), bias=bias)


def _fbgemm(weight: torch.Tensor, bias: torch.Tensor | None = None) -> Product:
    """It keeps the weight in 16 bits and multiplies in 32, which takes half the memory and is faster."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, packed)


def _fits_16_bits(weight: torch.Tensor) -> bool:
    """Whether float16 loses less than float32 arithmetic does, as with nearly every bfloat16 weight."""
    lost = math.hypot(*(torch.dist(rows, rows.half().float()) for rows in weight.split(64)))
    return bool(lost <= torch.finfo(torch.float32).eps * weight.norm())


def products(layer: torch.nn.Linear) -> Products:
    if hasattr(layer, "packed"):
        return layer.packed
    weight = layer.weight
    product = _onednn if suits(weight.device, weight.dtype) else _default
    return Products(partial(product, weight=weight, bias=layer.bias), partial(product, weight=weight.T, bias=None))


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, own: Products) -> torch.Tensor:
        context.own = own
        return own.forward(inputs)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.own.backward(gradient), None


def _release(weight: torch.Tensor) -> None:
    """Give a weight's pages back now. Those of a mapped file, or of a hole in the heap, would stay."""
    first = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    length = (weight.data_ptr() + weight.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
    if length > 0 and weight.is_contiguous():
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def _hollow(layer: torch.nn.Module, dtype: torch.dtype) -> None:
    """PEFT reads a weight's shape, dtype and device. Code that read its values would get NaN, and be stopped."""
    layer.weight = torch.nn.Parameter(torch.full((), torch.nan, dtype=dtype).expand(layer.weight.shape), False)


def _pack(layer: torch.nn.Linear, dtype: torch.dtype, training: bool, shared: bool, roomy: bool) -> None:
    stored = layer.weight.detach()
    weight, bias = stored.to(dtype), None if layer.bias is None else layer.bias.detach().to(dtype)
    lay_out = _fbgemm if dtype == torch.float32 and _fits_16_bits(weight) else _reordered
    if training and lay_out is _reordered and not roomy:
        layer.to(dtype)
        layer.forward = partial(_apply, products(layer))
        return
    own = Products(lay_out(weight, bias), lay_out(weight.T.contiguous()) if training else _no_gradient)
    layer.packed, layer.forward = own, partial(_apply, own) if training else own.forward
    _hollow(layer, dtype)
    if not shared:
        _release(stored)
    if weight is not stored:
        _release(weight)


def _apply(own: Products, inputs: torch.Tensor) -> torch.Tensor:
    return _Frozen.apply(inputs, own)


def _no_gradient(_: torch.Tensor) -> torch.Tensor:
    raise RuntimeError("this layer was packed for generation, and has no backward pass")


def pack(network: Any, dtype: torch.dtype, training: bool) -> None:
    """Lay frozen weights out once for the kernels, which would otherwise do so at every product."""
    addresses = [weight.data_ptr() for _, weight in network.named_parameters(remove_duplicate=False)]
    layers = [layer for layer in network.modules() if type(layer) is torch.nn.Linear]
    # The largest go first, while there is most room for their copies.
    jobs = [(layer, addresses.count(layer.weight.data_ptr()) > 1) for layer in layers]
    jobs.sort(key=lambda job: -job[0].weight.numel())
    # Training lays a weight out once for each direction.
    roomy = sum(layer.weight.numel() for layer in layers) * dtype.itemsize <= _SECOND_COPY_SHARE * host_memory()
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as pool:
        list(pool.map(lambda job: _pack(job[0], dtype, training, job[1], roomy), jobs))
    # The table of embeddings also stays in 16 bits, and only the rows that are looked up are widened.
    embedding = network.get_input_embeddings()
    if type(embedding) is torch.nn.Embedding and (table := embedding.weight.detach()).dtype != dtype:
        embedding.forward = lambda ids: table[ids].to(dtype)
        _hollow(embedding, dtype)


class _Trainable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (inputs, weight), needed, rows = context.saved_tensors, context.needs_input_grad, gradient.flatten(0, -2)
        return (
            _onednn(gradient, weight.T) if needed[0] else None,
            _onednn(rows.T, inputs.flatten(0, -2).T) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
        )


def _forward(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    return _Trainable.apply(inputs, layer.weight, layer.bias)


def accelerate(network: Any) -> None:
    """For a network whose own weights are trained or saved. They stay as they are."""
    for layer in network.modules() if suits(network.device, network.dtype) else ():
        if type(layer) is torch.nn.Linear:
            layer.forward = partial(_forward, layer)
