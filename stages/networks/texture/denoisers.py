"""The released UNets and ControlNets.

Calls take float32 and a time `t` that is a scalar tensor on the device, and can be recorded in a CUDA graph.
B is the batch's rows, h x w the latent's size and D the context's width.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch
from diffusers import ControlNetModel, UNet2DConditionModel
from torch import Tensor, nn

from stages.devices import half_precision
from stages.networks.checkpoints import Weights, under
from stages.networks.group_norm import keep_channels_last
from stages.networks.texture.attention import (
    ReferenceAttention,
    ReferenceKept,
    self_attention_layers,
    share_first_attention,
)
from stages.networks.texture.specs import InpainterSpec, SheetSpec, ViewsSpec


def _load(
    kind: Callable[..., Any], prefix: str, spec: SheetSpec | InpainterSpec, weights: Weights, device: torch.device
) -> Any:
    build = partial(kind, **asdict(spec.layout))
    network = weights.load(build, spec.checkpoint, device, half_precision(device), select=under(prefix))
    if device.type == "cuda":
        keep_channels_last(network)
    return network.to(memory_format=torch.channels_last)


@dataclass(frozen=True)
class Residuals:
    """What a ControlNet adds to a UNet's skip connections and to its middle."""

    skips: list[Tensor]
    middle: Tensor


class ControlNet:
    def __init__(
        self, prefix: str, channels: int, spec: ViewsSpec | InpainterSpec, weights: Weights, device: torch.device
    ) -> None:
        self._dtype, self._scale = half_precision(device), spec.control_scale
        self._model = _load(partial(ControlNetModel, conditioning_channels=channels), prefix, spec, weights, device)
        share_first_attention(self._model)
        # The control image is the same at every step, so its embedding is taken out of the forward pass.
        self._embedding = self._model.controlnet_cond_embedding
        self._model.controlnet_cond_embedding = nn.Identity()

    def embed(self, control: Tensor) -> Tensor:
        """[1, channels, 8h, 8w] -> the hint, [1, C, h, w]."""
        return self._embedding(control.to(self._dtype))

    def __call__(self, x: Tensor, t: Tensor, context: Tensor, hint: Tensor) -> Residuals:
        """For one latent `x` [1, 4, h, w] under each of [B, 77, D] contexts."""
        rows = x.to(self._dtype).expand(len(context), -1, -1, -1)
        return Residuals(*self._model(rows, t, context.to(self._dtype), hint, self._scale, return_dict=False))


class UNet:
    def __init__(self, prefix: str, spec: SheetSpec | InpainterSpec, weights: Weights, device: torch.device) -> None:
        self._dtype = half_precision(device)
        self.model = _load(UNet2DConditionModel, prefix, spec, weights, device)

    def __call__(self, x: Tensor, t: Tensor, context: Tensor, residuals: Residuals | None = None) -> Tensor:
        """`x` [B or 1, C, h, w] and `context` [B, 77, D] -> [B, 4, h, w] float32."""
        return self.model(
            x.to(self._dtype).expand(len(context), -1, -1, -1),
            t,
            context.to(self._dtype),
            down_block_additional_residuals=residuals and residuals.skips,
            mid_block_additional_residual=residuals and residuals.middle,
        ).sample.float()


class ReferenceUNet:
    """A UNet whose self-attention also sees a reference image, through a pass of its own."""

    def __init__(self, unet: UNet) -> None:
        layers = self_attention_layers(unet.model)
        self._unet, self._attention = unet, ReferenceAttention(len(layers))
        for layer in layers:
            layer.set_processor(self._attention)

    def __call__(
        self, x: Tensor, t: Tensor, context: Tensor, reference: Tensor, residuals: Residuals | None = None
    ) -> Tensor:
        """As `UNet`, given the reference's latent [B, C, h', w'], already noised to `t`."""
        self._attention.begin()
        with suppress(ReferenceKept):
            self._unet(reference, t, context)
        return self._unet(x, t, context, residuals)
