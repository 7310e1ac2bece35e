"""DINOv2, the picture encoder. The tests hold it equal to transformers' class, which takes seconds to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stages.networks.attention import attend
from stages.networks.catalogue import Checkpoint, Repository
from stages.networks.checkpoints import Weights

PATCH = 14
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HUB_NAMES = {
    "embeddings.cls_token": "class_token",
    "embeddings.position_embeddings": "positions",
    "embeddings.patch_embeddings.projection": "embed",
    "encoder.layer": "layers",
    "attention.attention.": "",
    "attention.output.dense": "out",
    "layer_scale1.lambda1": "scale1",
    "layer_scale2.lambda1": "scale2",
    "weights_in": "fc1",
    "weights_out": "fc2",
    "mlp.": "",
    "layernorm": "norm",
}


@dataclass(frozen=True)
class DinoConfig:
    width: int = 384
    depth: int = 12
    heads: int = 6
    grid: int = 37  # side of the stored position table
    swiglu: int = 0  # the hidden width of a gated feed-forward layer, in place of the plain one
    position_offset: float = 0.0  # transformers 4.41 resampled the table as if to 0.1 more patches


def normalised(rgb: Tensor) -> Tensor:
    """[B, 3, H, W] sRGB in [0, 1], by ImageNet's statistics."""
    mean, std = (rgb.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
    return (rgb - mean) / std


class DinoLayer(nn.Module):
    def __init__(self, config: DinoConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.fc1 = nn.Linear(width, 2 * config.swiglu or 4 * width)
        self.fc2 = nn.Linear(config.swiglu or 4 * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        attended = attend(self.query(normed), self.key(normed), self.value(normed), self.config.heads)
        tokens = tokens + self.scale1 * self.out(attended)
        hidden = self.fc1(self.norm2(tokens))
        gate, value = hidden.chunk(2, -1)
        return tokens + self.scale2 * self.fc2(F.silu(gate) * value if self.config.swiglu else F.gelu(hidden))


class Dino(nn.Module):
    def __init__(self, config: DinoConfig) -> None:
        super().__init__()
        self.config = config
        self.class_token = nn.Parameter(torch.zeros(1, 1, config.width))
        self.positions = nn.Parameter(torch.zeros(1, 1 + config.grid**2, config.width))
        self.embed = nn.Conv2d(3, config.width, PATCH, PATCH)
        self.layers = nn.ModuleList(DinoLayer(config) for _ in range(config.depth))
        self.norm = nn.LayerNorm(config.width, 1e-6)

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """[B, 3, H, W] sRGB in [0, 1] -> each layer's [B, 1 + H/14 * W/14, D] tokens, the last one normalised."""
        patches = self.embed(normalised(rgb).to(self.positions.dtype))
        tokens = torch.cat([self.class_token.expand(len(rgb), 1, -1), patches.flatten(2).mT], 1)
        states = [tokens + self.positions_for(*patches.shape[2:])]
        for layer in self.layers:
            states.append(layer(states[-1]))
        return [*states[1:-1], self.norm(states[-1])]

    def positions_for(self, rows: int, columns: int) -> Tensor:
        """[1, 1 + rows * columns, D]: the class token's position, then the table resampled."""
        grid, offset = self.config.grid, self.config.position_offset
        table = self.positions[:, 1:].mT.unflatten(2, (grid, grid)).float()
        if offset:
            table = F.interpolate(table, None, ((rows + offset) / grid, (columns + offset) / grid), "bicubic")
        else:
            table = F.interpolate(table, (rows, columns), mode="bicubic")
        return torch.cat([self.positions[:, :1], table.flatten(2).mT.to(self.positions.dtype)], 1)


SMALL = Checkpoint(
    "model.safetensors",
    88_249_960,
    Repository("facebook/dinov2-small", "Apache-2.0", True, "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
)
GIANT = Checkpoint("model.safetensors", 4_546_000_000, Repository("facebook/dinov2-giant", "Apache-2.0", True))


def from_hub_names(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def rename(name: str) -> str:
        for old, new in HUB_NAMES.items():
            name = name.replace(old, new)
        return name

    return {rename(name): tensors[name] for name in tensors if name != "embeddings.mask_token"}


@cache
def dino_small(device: torch.device, weights: Weights) -> Dino:
    """Loaded once, for both the cut-out and the shape."""
    return weights.load(lambda: Dino(DinoConfig()), SMALL, device, select=from_hub_names)
