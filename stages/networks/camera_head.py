"""Reads the picture's camera off a finished shape in the picture's frame, which shows it better than the picture."""

import torch
from torch import Tensor, nn

from stages.networks.autoencoder import DecoderConfig
from stages.networks.point_encoder import Block


class CameraHead(nn.Module):
    def __init__(self, latent: DecoderConfig, width: int = 160, depth: int = 5, heads: int = 5) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(latent.channels, 48, 3, padding=1))
        for before, after in ((48, 96), (96, width)):
            self.stem.extend([nn.GELU(), nn.Conv2d(before, after, 4, stride=2, padding=1)])
        self.position = nn.Parameter(torch.zeros(3 * (latent.resolution // 4) ** 2, width))
        self.layers = nn.Sequential(
            *(Block(width, 2 * width, heads, cross=False) for _ in range(depth)), nn.LayerNorm(width)
        )
        self.out = nn.Linear(width, 3)

    def forward(self, latent: Tensor) -> Tensor:
        """[B, C, 3 R, R] normalised latents -> [B, 3]: the arguments of `PictureFrame.predicted`."""
        return self.out(self.layers(self.stem(latent).flatten(2).mT + self.position).mean(1))
