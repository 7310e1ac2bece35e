"""Carrying level bands round an upright shape that has no single axis: the stripes of a dress, a belt, a sole.

The picture's colours are tabled by height and by position across the view. A band is where they change much more
with height than sideways. A face changes both ways, and is not carried.
"""

import cv2
import numpy as np
import torch
from torch import Tensor

from schemas.camera import Camera
from stages.geometry.cameras import axes
from stages.geometry.sampling import bilinear, ramp
from stages.geometry.surface import Points
from stages.geometry.topology import sum_by
from stages.texture.scene import Scene

ROWS, COLUMNS = 256, 48  # of the table, which spans [-REACH, REACH] each way
REACH = 0.72
ALONG, ACROSS = 0.09, 0.04  # how far a band must run, and within what height it must stand out


def banded(scene: Scene, points: Points) -> tuple[Tensor, Tensor]:
    """-> [N, 3] albedo for each point, and [N] trust in it."""
    level = points.positions.new_tensor(axes(Camera(scene.projector.camera.azimuth, 0, 1, 1))[:2].T) / REACH
    upright = ramp(scene.picture_points.normals[:, 1].abs(), 0.85, 0.6)
    table = _table(scene.picture_points.positions @ level, scene.picture_albedo.sqrt(), scene.picture_trust * upright)
    found = bilinear(table, points.positions @ level)
    return found[:, :3].square(), found[:, 3]


def _table(places: Tensor, colours: Tensor, weights: Tensor) -> Tensor:
    """[K, 2] places in [-1, 1], with their colours and weights -> [ROWS, COLUMNS, 4]: a band's colour and trust."""
    columns, rows = ((places * places.new_tensor([1, -1]) + 1) / 2).clamp(0, 0.9999).T
    cells = (rows * ROWS).long() * COLUMNS + (columns * COLUMNS).long()
    moments = torch.cat([colours, colours.square().sum(1, keepdim=True), torch.ones_like(colours[:, :1])], 1)
    sums = sum_by(cells.cpu().numpy(), (moments * weights[:, None]).cpu().numpy(), ROWS * COLUMNS)

    def statistics(height: float) -> tuple[Tensor, Tensor, Tensor]:
        sigmas = {"sigmaX": ALONG * COLUMNS / (2 * REACH), "sigmaY": height * ROWS / (2 * REACH)}
        local = torch.from_numpy(cv2.GaussianBlur(sums.reshape(ROWS, COLUMNS, 5).astype(np.float32), (0, 0), **sigmas))
        means = local[..., :4] / (local[..., 4:] + 1e-6)
        return means[..., :3], means[..., 3] - means[..., :3].square().sum(2), local[..., 4]

    (colour, sideways, count), (_, both_ways, nearby) = statistics(0.003), statistics(ACROSS)
    # Pooled over the neighbouring heights, so that the edge between two bands is trusted like their middles.
    pooled = cv2.GaussianBlur((sideways * count).numpy(), (1, 0), 0.1, sigmaY=ACROSS * ROWS / (2 * REACH))
    explained = 1 - (torch.from_numpy(pooled) / (nearby + 1e-6) + 0.01) / (both_ways + 1e-6)
    trust = ramp(explained, 0.35, 0.55) * ramp(count / (nearby + 1), 0.1, 0.4)
    return torch.cat([colour, trust[..., None]], 2).to(colours.device)
