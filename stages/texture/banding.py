"""Carrying level bands round an upright shape that has no single axis: the stripes of a dress or a jumper.

The picture's colours are tabled by height and by position across the view. Bands are where they change much more
with height than sideways, back and forth, on the flanks as well. A face or a visor does not reach the flanks.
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
ALONG, ACROSS = 0.06, 0.06  # how far a band must run, and within what height the bands must alternate


def banded(scene: Scene, points: Points) -> tuple[Tensor, Tensor]:
    """-> [N, 3] albedo for each point, and [N] trust in it."""
    right_and_up = points.positions.new_tensor(axes(Camera(scene.projector.camera.azimuth, 0, 1, 1))[:2].T)
    front, roots = scene.picture_points, scene.picture_albedo.sqrt()
    places, weights = front.positions @ right_and_up / REACH, scene.picture_trust * _upright(front)
    on_flank = ramp((front.normals @ right_and_up[:, 0]).abs(), 0.4, 0.65)
    colour, level, alternating = _table(places, roots, weights)
    trust = level * alternating * _table(places, roots, weights * on_flank)[2]
    found = bilinear(torch.dstack([colour, trust]).to(places.device), points.positions @ right_and_up / REACH)
    return found[:, :3].square(), found[:, 3] * _upright(points)


def _upright(points: Points) -> Tensor:
    return ramp(points.normals[:, 1].abs(), 0.9, 0.7)


def _table(places: Tensor, colours: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """[K, 2] places in [-1, 1], with colours and weights -> tables of colour, and of trust that it is level and that
    it alternates."""
    columns, rows = ((places * places.new_tensor([1, -1]) + 1) / 2).clamp(0, 0.9999).T
    cells = (rows * ROWS).long() * COLUMNS + (columns * COLUMNS).long()
    moments = torch.cat([colours, colours.square().sum(1, keepdim=True), torch.ones_like(colours[:, :1])], 1)
    sums = sum_by(cells.cpu().numpy(), (moments * weights[:, None]).cpu().numpy(), ROWS * COLUMNS)

    def statistics(height: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        local = _blur(sums.reshape(ROWS, COLUMNS, 5), height, ALONG)
        means = local[..., :4] / (local[..., 4:] + 1e-9)
        return means[..., :3], (means[..., 3] - (means[..., :3] ** 2).sum(2)).clip(0), local[..., 4]

    (colour, sideways, count), (_, both_ways, nearby) = statistics(0.003), statistics(ACROSS)
    slope = np.linalg.norm(np.gradient(colour, 2 * REACH / ROWS, axis=0), axis=2)
    sideways, slope = (_blur(table * count, ACROSS, 1e-3) / (nearby + 1e-9) for table in (sideways, slope))
    edges = slope * ACROSS * np.sqrt(np.pi / 2 / (both_ways + 0.01))  # about 1 beside a single edge
    explained = 1 - (sideways + 0.01) / (both_ways + 1e-9)
    table = torch.from_numpy(np.dstack([colour, explained, count / (nearby + 1), edges]).astype(np.float32))
    return table[..., :3], ramp(table[..., 3], 0.2, 0.35) * ramp(table[..., 4], 0.1, 0.4), ramp(table[..., 5], 1.4, 1.9)


def _blur(table: np.ndarray, height: float, width: float) -> np.ndarray:
    return np.asarray(cv2.GaussianBlur(table, (0, 0), width * COLUMNS / 2 / REACH, sigmaY=height * ROWS / 2 / REACH))
