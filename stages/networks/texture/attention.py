"""Two changes to the self-attention of diffusers' UNets. Both leave the arithmetic to its fused processor."""

from collections import deque
from typing import Any

import torch
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import Tensor, nn

_fused = AttnProcessor2_0()


def self_attention_layers(network: nn.Module) -> list[Any]:
    return [layer for name, layer in network.named_modules() if name.endswith(".attn1")]


class ReferenceKept(Exception):
    """Ends the reference pass at its last self-attention: nothing after that is used."""


class ReferenceAttention:
    """The processor of all of a UNet's self-attention layers, over two passes.

    The first pass keeps each layer's input. In the second, each layer attends to its own tokens and to those.
    """

    def __init__(self, layers: int) -> None:
        self._layers = layers
        self._kept: deque[Tensor] = deque()
        self._keeping = True

    def begin(self) -> None:
        self._kept.clear()
        self._keeping = True

    def __call__(self, layer: Any, tokens: Tensor, **_: None) -> Tensor:
        """[B, N, C] -> [B, N, C]."""
        if not self._keeping:
            return _fused(layer, tokens, torch.cat([tokens, self._kept.popleft()], 1))
        self._kept.append(tokens)
        if len(self._kept) == self._layers:
            self._keeping = False
            raise ReferenceKept
        return _fused(layer, tokens)


class _FirstRowAttention:
    def __call__(self, layer: Any, tokens: Tensor, **_: None) -> Tensor:
        return _fused(layer, tokens[:1]).expand_as(tokens)


def share_first_attention(network: Any) -> None:
    """For a network whose rows differ only in context: they are equal up to and in its first self-attention.

    That layer is among the costliest, and is then computed for one row.
    """
    self_attention_layers(network.down_blocks)[0].set_processor(_FirstRowAttention())
