"""The decoding half of the point-to-triplane auto-encoder (paper, equation 2).

A latent is three planes stacked along the height. Their (column, row) axes are (x, y), (x, z) and (z, y).
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

STRIDE, BAND = 3, 14.0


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

    def field(self, latent: Tensor, band: float = BAND) -> Tensor:
        """[C, 3 R, R] latent -> [X, Y, Z] occupancy logits, positive inside, at cell centres across [-1, 1]³.

        Those are the planes' texel centres, so the MLP's first layer is applied to the planes, once. Logits further
        than `band` from the surface's are interpolated from a coarse grid.
        """
        first, rest = self.mlp[0], self.mlp[1:]
        assert isinstance(first, nn.Linear)
        planes = self.upsampler(latent[None])[0].chunk(3, 1)
        yx, zx, yz = (
            torch.einsum("oc,chw->hwo", weight, plane).flatten(0, 1).contiguous()
            for weight, plane in zip(first.weight.chunk(3, 1), planes, strict=True)
        )
        size, yz = planes[0].shape[-1], yz + first.bias

        def logits(cells: Tensor) -> Tensor:
            pieces = []
            for chunk in cells.split(4096 if cells.is_cpu else 1 << 20):  # a CPU does best within its cache
                x, y, z = chunk.T
                hidden = yx.index_select(0, y * size + x) + zx.index_select(0, z * size + x)
                pieces.append(rest(hidden + yz.index_select(0, y * size + z))[:, 0])
            return self.logit_gain * torch.cat(pieces)

        line = torch.arange(0, size + STRIDE - 1, STRIDE, device=latent.device).clamp(max=size - 1)
        coarse = logits(torch.cartesian_prod(line, line, line)).view(1, 1, *[len(line)] * 3)
        fine = F.interpolate(coarse, (len(line) - 1) * STRIDE + 1, mode="trilinear", align_corners=True)
        field = fine[0, 0, :size, :size, :size].contiguous()
        near = field.abs() < band
        field[near] = logits(near.nonzero())
        return field


class AutoEncoder(nn.Module):
    mean: Tensor  # the flow works on (latent - mean) / std
    std: Tensor

    def __init__(self, config: AutoEncoderConfig) -> None:
        super().__init__()
        self.decoder = Decoder(config)
        self.register_buffer("mean", torch.zeros(config.channels, 1, 1))
        self.register_buffer("std", torch.ones(config.channels, 1, 1))
