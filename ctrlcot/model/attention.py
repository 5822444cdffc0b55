"""Taking over a model's attention, so that one pass can hold many sequences with no padding.

This goes through transformers' attention interface, so no architecture is rewritten or listed here.
The model is given all tokens as one row, each with its position. Every layer hands its queries, keys
and values to the `attend` function of the forward call, which alone knows what may see what.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface, PreTrainedModel

from ctrlcot.console import say

_OURS = "ctrlcot"
# Arguments of the forward call that reach the attention, but are not meant for it.
_PASSED_ALONG = {"position_ids", "cache_position", "logits_to_keep"}


class Rule(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int | None  # A token sees this many tokens, itself included.
    softcap: float | None
    dropout: float

    def capped(self, scores: torch.Tensor) -> torch.Tensor:
        return (scores / self.softcap).tanh() * self.softcap if self.softcap else scores


# It takes the attention module, then queries, keys and values as (token, head, channel).
Attend = Callable[[Any, torch.Tensor, torch.Tensor, torch.Tensor, Rule], torch.Tensor]


class Layout(NamedTuple):
    """The keys and values of a network whose attention has been taken over."""

    layers: int
    heads: int
    channels: int
    reach: int  # In a pass that goes beyond this many positions, LongRoPE gives every token other angles.


class _UnusualError(Exception):
    """The model does something that `Rule` cannot say."""


def _attention(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: torch.Tensor | None,
    *, attend: Attend | None = None, scaling: float | None = None, sliding_window: int | None = None,
    softcap: float | None = None, dropout: float = 0.0, **others: Any,
) -> tuple[torch.Tensor, None]:  # fmt: skip
    if attend is None:
        raise _UnusualError("its layers do not pass arguments on to their attention")
    if attention_mask is not None or any(torch.is_tensor(others[name]) for name in others.keys() - _PASSED_ALONG):
        raise _UnusualError("its attention has a bias, sinks or a mask of its own")
    rule = Rule(scaling or query.shape[-1] ** -0.5, sliding_window, softcap, dropout)
    query, key, value = (tensor[0].transpose(0, 1).to(value.dtype) for tensor in (query, key, value))
    return attend(module, query, key, value, rule).contiguous()[None], None


AttentionInterface.register(_OURS, _attention)


def _windows(config: Any) -> list[int | None]:
    """Each layer's window, as the config gives it."""
    window = getattr(config, "sliding_window", None) if getattr(config, "use_sliding_window", True) else None
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    if others := set(kinds) - {"full_attention", "sliding_attention"}:
        raise _UnusualError(f"it has layers of the kind `{min(others)}`")
    return [window if kind == "sliding_attention" else None for kind in kinds]


def _reach(config: Any) -> int:
    rope = getattr(config, "rope_scaling", None) or {}
    if rope.get("rope_type", rope.get("type")) != "longrope":
        return sys.maxsize
    return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings


def body_of(network: Any) -> Any:
    """The model's layers without its head, and without any part for images."""
    embedding = network.get_input_embeddings()
    return [part for part in network.modules() if isinstance(part, PreTrainedModel) and embedding in part.modules()][-1]


def ordinary(network: Any) -> bool:
    """Whether it is a transformer, by what can be seen without running it. A convolution would mix our sequences."""
    convolves = any(isinstance(module, torch.nn.Conv1d) for module in body_of(network).modules())
    return network.is_backend_compatible() and not convolves


@torch.no_grad()
def _survey(network: Any) -> Layout:
    """Send one token through, and see that every layer asks for plain causal attention."""
    config, asked, shapes = network.config.get_text_config(), [], set()
    if not ordinary(network):
        raise _UnusualError("its layers do not all attend through transformers' attention interface")
    windows = _windows(config)

    def note(module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        asked.append((getattr(module, "layer_idx", None), getattr(module, "is_causal", True), rule.window))
        shapes.update([key.shape[1:], value.shape[1:]])
        return value.repeat_interleave(query.shape[1] // key.shape[1], dim=1)

    network.set_attn_implementation(_OURS)
    token = torch.zeros((1, 1), dtype=torch.long, device=network.device)
    network(input_ids=token, position_ids=token, use_cache=False, attend=note)
    if asked != [(layer, True, window) for layer, window in enumerate(windows)]:
        raise _UnusualError("its layers do not each attend once, causally and as its config says")
    if len(shapes) > 1:
        raise _UnusualError("its keys and values differ in shape")
    heads, channels = shapes.pop()
    return Layout(len(asked), heads, channels, _reach(config))


def _own(network: Any) -> str:
    """SDPA has no soft cap: transformers 4 drops the cap there, and 5 refuses it."""
    capped = getattr(network.config.get_text_config(), "attn_logit_softcapping", None)
    return "sdpa" if network._supports_sdpa and not capped else "eager"


def take_over(network: Any, name: str) -> Layout | None:
    """None, with a note, for a model that must keep its own attention."""
    try:
        return _survey(network)
    except _UnusualError as cause:
        say(f"`{name}` runs on transformers' own code, which is several times slower, because {cause}")
        network.set_attn_implementation(_own(network))
        return None


@contextmanager
def own_attention(network: Any) -> Iterator[None]:
    before = network.config._attn_implementation
    network.set_attn_implementation(_own(network))
    try:
        yield
    finally:
        network.set_attn_implementation(before)
