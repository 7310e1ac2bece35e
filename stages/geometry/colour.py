"""The sRGB transfer curve (IEC 61966-2-1), and luminance."""

import torch
from torch import Tensor


def to_linear(srgb: Tensor) -> Tensor:
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: Tensor) -> Tensor:
    linear = linear.clamp(0, 1)
    return torch.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def luminance(linear: Tensor) -> Tensor:
    """[..., 3] -> [...]."""
    return linear @ linear.new_tensor([0.2126, 0.7152, 0.0722])


def to_bytes(values: Tensor) -> Tensor:
    """[0, 1] -> uint8."""
    return (values * 255).round().clamp(0, 255).to(torch.uint8)


def unlit(colours: Tensor, shading: Tensor) -> Tensor:
    """[N, 3] linear colours over [N, 1] shading, held below white without a change of hue."""
    return colours / torch.maximum(shading, colours.amax(1, keepdim=True))
