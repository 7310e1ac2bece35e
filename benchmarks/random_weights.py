"""Stands in for the paper profile's files, at full size, so that it can be timed without them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
from base_models import CONFIGURATIONS
from torch import Tensor, nn

from stages.networks.autoencoder import Decoder
from stages.networks.catalogue import Checkpoint, Component
from stages.networks.checkpoints import Weights


def random_weights() -> AbstractContextManager[Any]:
    return mock.patch.multiple(
        Weights,
        fetch=lambda *_, **__: None,
        identity=lambda *_: "random",
        json=lambda *_: {"ramping_coefficients": [0.5] * 77},
        tokenizer=lambda *_: lambda prompts, max_length, **_: {"input_ids": [[1] * max_length] * len(prompts)},
        load=_load,
        pretrained=_pretrained,
    )


def _load(
    _: Weights,
    build: Callable[[], nn.Module],
    checkpoint: Checkpoint,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
    select: Any = None,
) -> nn.Module:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)  # so that no float32 copy counts towards the peak of memory
    try:
        with device:
            module = build().eval().requires_grad_(False)
    finally:
        torch.set_default_dtype(before)
    if isinstance(module, Decoder):
        _decode_to_a_solid(module)
    return module


def _pretrained(weights: Weights, kind: Any, component: Component, device: torch.device, dtype: torch.dtype) -> Any:
    sizes = CONFIGURATIONS[component.repository.name, component.path]
    build = (lambda: kind(kind.config_class(**sizes))) if hasattr(kind, "config_class") else lambda: kind(**sizes)
    return _load(weights, build, Checkpoint("", 0), device, dtype)


def _decode_to_a_solid(decoder: Decoder) -> None:
    """Random planes give noise, not a surface. Every layer still runs, but one channel holds a rippled ellipsoid."""

    def draw(_: nn.Module, inputs: Any, planes: Tensor) -> Tensor:
        line = torch.linspace(-1, 1, planes.shape[-1], device=planes.device)
        row, column = line[:, None], line[None]
        ripple = 0.06 * (11 * row).sin() * (9 * column).sin()
        planes[0, 0] = 30 * torch.cat(
            [1 - (column / 0.5) ** 2 + ripple, ripple - (row / 0.85) ** 2, -((row / 0.65) ** 2) + ripple]
        )
        return planes

    decoder.upsampler.register_forward_hook(draw)
    layers = [layer for layer in decoder.mlp if isinstance(layer, nn.Linear)]
    for layer in layers:
        layer.weight[0], layer.bias[0] = 0, 0
        layer.weight[0, :: layer.in_features // 3 if layer is layers[0] else layer.in_features] = 1
    layers[0].bias[0], layers[-1].bias[0] = 100, -100  # keeps the channel where SiLU is straight
