"""Carrying the picture round an axis of revolution.

Each ring gets its median colour, and only as much of the picture's detail as is found all the way round. So bands
and lettuce continue behind, and a face or a logo does not.
"""

import math

import torch
from torch import Tensor

from stages.geometry.cameras import eye
from stages.geometry.patches import CELLS
from stages.geometry.sampling import ramp
from stages.geometry.surface import Points
from stages.geometry.symmetry import Axis
from stages.texture.mirroring import SLACK
from stages.texture.scene import Scene

LEAST_SCORE = 0.55
RING_SAMPLES = 40
COMMON = 0.35  # detail counts as going all the way round if more than 1 - COMMON of the ring has it


def revolved(scene: Scene, axis: Axis, points: Points) -> tuple[Tensor, Tensor]:
    """-> [N, 3] albedo for each point, and [N] trust in it."""
    centre = points.positions.new_tensor(axis.centre)
    rings = scene.patches.interpolate(_rings(scene, centre), points)
    median, spread, trust = rings[:, :3], rings[:, 3:4], rings[:, 4]
    angle = _angle(scene, centre, points)
    folded = torch.asin(torch.sin(2 * angle)) / 2  # back and forth within 45° of the camera, without a seam
    albedo, seen = scene.seen(_turned(points, centre, folded - angle), SLACK)
    detail = (albedo.sqrt() - median) * seen[:, None]
    allowed = (4 * spread / (detail.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
    return (median + detail * allowed).clamp(0, 1).square(), trust


def _rings(scene: Scene, centre: Tensor) -> Tensor:
    """[M, 5] for each patch's ring: the median root of its albedo, the usual distance from that, and trust."""
    patches = scene.patches.centres
    count, index = len(patches), torch.arange(RING_SAMPLES, device=centre.device)
    turn = torch.linspace(-1.3, 1.3, RING_SAMPLES, device=centre.device) - _angle(scene, centre, patches)[:, None]
    samples = _turned(
        patches[torch.arange(count, device=centre.device).repeat_interleave(RING_SAMPLES)], centre, turn.flatten()
    )
    samples.positions[:, 1] += ((index * 0.618 % 1 - 0.5) / CELLS).repeat(count)
    albedo, trust = scene.seen(samples, SLACK)
    colours, seen = albedo.sqrt().view(count, -1, 3), trust.view(count, -1) > 0.5
    median = _quantile(colours, seen[..., None], 0.5)
    spread = _quantile((colours - median[:, None]).norm(dim=2), seen, COMMON)
    radial = (patches.positions - centre) * centre.new_tensor([1, 0, 1])
    sideways = (patches.normals[:, 0] * radial[:, 2] - patches.normals[:, 2] * radial[:, 0]) / (
        radial.norm(dim=1) + 1e-6
    )
    turns = ramp(sideways.abs(), 0.5, 0.25) * ramp(seen.float().mean(1), 0.3, 0.6)
    return torch.cat([median, spread[:, None], turns[:, None]], 1)


def _quantile(values: Tensor, valid: Tensor, share: float) -> Tensor:
    """Along axis 1, of the valid values, which are at most 1."""
    rank = ((valid.sum(1, keepdim=True) - 1).clamp(min=0) * share).long()
    ordered = torch.where(valid, values, 1).sort(1).values
    return ordered.gather(1, rank.expand_as(ordered[:, :1]))[:, 0]


def _angle(scene: Scene, centre: Tensor, points: Points) -> Tensor:
    """[N] radians about the axis, from the picture's camera."""
    towards, offset = eye(scene.projector.camera) - centre.cpu().numpy(), points.positions - centre
    return torch.atan2(offset[:, 0], offset[:, 2]) - math.atan2(towards[0], towards[2])


def _turned(points: Points, centre: Tensor, angles: Tensor) -> Points:
    cos, sin = angles.cos(), angles.sin()

    def turn(vectors: Tensor) -> Tensor:
        x, y, z = vectors.T
        return torch.stack([cos * x + sin * z, y, cos * z - sin * x], 1)

    return Points(turn(points.positions - centre) + centre, turn(points.normals))
