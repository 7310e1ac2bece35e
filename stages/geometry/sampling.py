"""Reading pictures and maps between their pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor


def bilinear(image: Tensor, screen: Tensor) -> Tensor:
    """[H, W, C] float image at [N, 2 or more] screen points -> [N, C]. The edge continues past the frame."""
    limit = screen.new_tensor([1 - 1 / image.shape[1], 1 - 1 / image.shape[0]])
    grid = screen[:, :2].clamp(-limit, limit) * screen.new_tensor([1, -1])
    return F.grid_sample(image.permute(2, 0, 1)[None], grid[None, None], align_corners=False)[0, :, 0].T


def nearest(image: Tensor, screen: Tensor) -> Tensor:
    """[H, W, ...] image at [N, 2 or more] screen points -> [N, ...]. The edge continues past the frame."""
    height, width = image.shape[:2]
    rows = ((1 - screen[:, 1]) * (height / 2)).clamp(0, height - 1).long()
    columns = ((1 + screen[:, 0]) * (width / 2)).clamp(0, width - 1).long()
    return image.flatten(0, 1).index_select(0, rows * width + columns)


def uv_to_screen(uv: Tensor) -> Tensor:
    """[N, 2] UVs -> [N, 3] screen points on the map, at a depth of 1."""
    return torch.stack([2 * uv[:, 0] - 1, 1 - 2 * uv[:, 1], torch.ones_like(uv[:, 0])], 1)


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """Rises smoothly from 0 at `low` to 1 at `high`, which may be the lesser."""
    t = ((values - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - 2 * t)
