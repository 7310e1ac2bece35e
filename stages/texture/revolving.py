"""Carrying the picture round an axis of revolution.

Each ring gets the colour that its two flanks agree on, and only as much of the picture's detail as is found all the way
round. So bands and lettuce continue behind, and a face or a logo does not.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stages.geometry.cameras import eye
from stages.geometry.patches import CELLS
from stages.geometry.sampling import ramp
from stages.geometry.surface import Points
from stages.geometry.symmetry import Axis
from stages.texture.mirroring import SLACK
from stages.texture.scene import Scene

LEAST_SCORE = 0.55
RING_SAMPLES = 32
FLANK = 0.9  # radians from the camera, where lines finer than a patch are read
COMMON = 0.35  # detail counts as going all the way round if more than 1 - COMMON of the ring has it


def revolved(scene: Scene, axis: Axis, points: Points) -> tuple[Tensor, Tensor]:
    """-> [N, 3] albedo for each point, and [N] trust in it."""
    centre = points.positions.new_tensor(axis.centre)
    rings = scene.patches.interpolate(_rings(scene, centre), points)
    trust = rings[:, 4]
    median, spread = (rings[:, :4] / (trust[:, None] + 1e-6)).split(3, 1)
    angle = _angle(scene, centre, points)

    def departure(towards: Tensor | float) -> Tensor:
        albedo, seen = scene.seen(_turned(points, centre, towards - angle), SLACK)
        return (albedo.sqrt() - median) * seen[:, None]

    left, right = departure(-FLANK), departure(FLANK)
    line = torch.minimum(left, right).clamp(min=0) + torch.maximum(left, right).clamp(max=0)  # what both show
    detail = departure(torch.asin(torch.sin(2 * angle)) / 2) - line  # back and forth within 45°, without a seam
    allowed = (4 * spread / (detail.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
    return (median + line + detail * allowed).clamp(0, 1).square(), trust


def _rings(scene: Scene, centre: Tensor) -> Tensor:
    """[M, 5] for each patch's ring: median root albedo and the usual distance from it, times trust; then trust."""
    patches, device = scene.patches.centres, centre.device
    count, angles = len(patches), torch.linspace(-1.3, 1.3, RING_SAMPLES, device=device)
    repeated = patches[torch.arange(count, device=device).repeat_interleave(RING_SAMPLES)]
    samples = _turned(repeated, centre, (angles - _angle(scene, centre, patches)[:, None]).flatten())
    samples.positions[:, 1] += ((torch.arange(RING_SAMPLES, device=device) * 0.618 % 1 - 0.5) / CELLS).repeat(count)
    albedo, trust = scene.seen(samples, SLACK)
    colours = albedo.sqrt().view(2 * count, -1, 3)  # a row for each flank of each ring
    emphasis = angles**2 + 0.05  # the edges say most about the back
    weights = ((trust.view(count, -1) > 0.5) * emphasis).view(2 * count, -1)
    medians = _quantile(colours, weights[..., None].expand_as(colours), 0.5)
    spread = _quantile((colours - medians[:, None]).norm(dim=2), weights, COMMON).view(count, 2).amin(1)
    left, right = medians.view(count, 2, 3).unbind(1)
    seen = ramp(weights.sum(1).view(count, 2).amin(1) / emphasis.sum(), 0.03, 0.1)
    agreed = ramp((left - right).norm(dim=1) - 2 * spread, 0.4, 0.2)
    radial = F.normalize((patches.positions - centre)[:, ::2], dim=1)
    turns = ramp((patches.normals[:, 0] * radial[:, 1] - patches.normals[:, 2] * radial[:, 0]).abs(), 0.5, 0.25)
    trust = (seen * agreed * turns)[:, None]
    return torch.cat([(left + right) / 2 * trust, spread[:, None] * trust, trust], 1)


def _quantile(values: Tensor, weights: Tensor, share: float) -> Tensor:
    """Along axis 1."""
    ordered, order = values.sort(dim=1, stable=True)
    running = weights.gather(1, order).cumsum(1)
    return ordered.gather(1, (running < share * running[:, -1:]).sum(1, keepdim=True))[:, 0]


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
