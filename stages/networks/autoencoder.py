"""The decoding half of the point-to-triplane auto-encoder (paper, equation 2).

A latent is three planes stacked along the height. Their (column, row) axes are (x, y), (x, z) and (z, y).
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class AutoEncoderConfig:
    channels: int = 8
    resolution: int = 32
    widths: tuple[int, ...] = (128, 64, 32)  # of the upsampler, which doubles the resolution between them
    mlp_width: int = 64
    logit_gain: float = 4.0


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for _ in range(2):
            self.body.extend([nn.GroupNorm(8, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)])

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class Decoder(nn.Module):
    def __init__(self, config: AutoEncoderConfig) -> None:
        super().__init__()
        self.logit_gain = config.logit_gain
        first, width = config.widths[0], config.mlp_width
        self.upsampler = nn.Sequential(
            nn.Conv2d(config.channels, first, 3, padding=1), Residual(first), Residual(first)
        )
        for before, after in pairwise(config.widths):
            self.upsampler.extend(
                [nn.Upsample(scale_factor=2), nn.Conv2d(before, after, 3, padding=1), Residual(after)]
            )
        self.mlp = nn.Sequential(nn.Linear(3 * config.widths[-1], width))
        for after in (width, width, 1):
            self.mlp.extend([nn.SiLU(), nn.Linear(width, after)])

    def field(self, latent: Tensor) -> Tensor:
        """[C, 3 R, R] latent -> [X, Y, Z] occupancy logits, positive inside, at cell centres across [-1, 1]³.

        Those are the planes' texel centres, so the MLP's first layer is applied to the planes, once.
        """
        first, rest = self.mlp[0], self.mlp[1:]
        assert isinstance(first, nn.Linear)
        planes = self.upsampler(latent[None])[0].chunk(3, 1)
        yx, zx, yz = (
            torch.einsum("oc,chw->hwo", weight, plane).contiguous()
            for weight, plane in zip(first.weight.chunk(3, 1), planes, strict=True)
        )
        yz = yz + first.bias
        slices = [rest(yx[:, x, None] + zx[None, :, x] + yz)[..., 0] for x in range(len(yx))]
        return self.logit_gain * torch.stack(slices)


class AutoEncoder(nn.Module):
    mean: Tensor  # the flow works on (latent - mean) / std
    std: Tensor

    def __init__(self, config: AutoEncoderConfig) -> None:
        super().__init__()
        self.decoder = Decoder(config)
        self.register_buffer("mean", torch.zeros(config.channels, 1, 1))
        self.register_buffer("std", torch.ones(config.channels, 1, 1))
