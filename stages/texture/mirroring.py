"""Carrying the picture across a mirror plane.

A head is nearly as symmetric from front to back as from left to right, and only one of those planes may be used. So
one plane is chosen at most, and its shape alone is enough only where nothing rivals it or it runs along a long body.
"""

import numpy as np
import torch
from torch import Tensor

from stages.geometry.surface import Points
from stages.geometry.symmetry import Mirror, Symmetries
from stages.texture.scene import Scene

SLACK = 0.05  # how far a reflected point may lie from the surface that the picture shows
LEAST_SCORE, LEAST_LENGTHWISE_SCORE = 0.4, 0.2
RIVAL = 0.65  # a plane that scores this share of another's is its rival
CONFIRMED, REFUTED = 0.12, -0.2  # by `_evidence`


def choose_mirror(scene: Scene, symmetries: Symmetries) -> Mirror | None:
    mirrors, merits = symmetries.mirrors(), {}
    for mirror in mirrors:
        lengthwise = _runs_lengthwise(mirror, symmetries.points)
        if mirror.score < max(LEAST_LENGTHWISE_SCORE if lengthwise else LEAST_SCORE, RIVAL * mirrors[0].score):
            continue
        others = [other for other in mirrors if abs(other.normal @ mirror.normal) < 0.9]
        alone = all(other.score < RIVAL * mirror.score for other in others)
        evidence = _evidence(scene, mirror)
        if evidence > (REFUTED if alone or lengthwise else CONFIRMED):
            merits[mirror] = mirror.score + evidence + lengthwise / 3
    return max(merits, key=merits.__getitem__, default=None)


def mirrored(scene: Scene, mirror: Mirror, points: Points) -> tuple[Tensor, Tensor]:
    """-> [N, 3] albedo of each point's twin in the picture, and [N] trust in it."""
    normal = points.positions.new_tensor(mirror.normal)
    twins = Points(
        points.positions - 2 * (points.positions @ normal - mirror.offset)[:, None] * normal,
        points.normals - 2 * (points.normals @ normal)[:, None] * normal,
    )
    return scene.seen(twins, SLACK)


def _runs_lengthwise(mirror: Mirror, points: np.ndarray) -> bool:
    """As in a car, a shoe or a horse, and not in a head or a standing figure."""
    directions = np.stack([np.cross(mirror.normal, [0, 1, 0]), [0, 1, 0], mirror.normal], 1)
    length, height, width = np.ptp(points @ directions, axis=0)
    return bool(length > 0.9 * height and length > 1.45 * width)


def _evidence(scene: Scene, mirror: Mirror) -> float:
    """The share of the picture's variation in colour that the mirror predicts. Negative where it predicts wrongly."""
    every = slice(None, None, len(scene.picture_points) // 8000 + 1)
    points, trust = scene.picture_points[every], scene.picture_trust[every]
    twin, twin_trust = mirrored(scene, mirror, points)
    own, twin = scene.picture_albedo[every].sqrt(), twin.sqrt()
    variation = (own - trust @ own / (trust.sum() + 1e-9)).square().sum(1)
    apart = (points.positions @ own.new_tensor(mirror.normal) - mirror.offset).abs() > SLACK
    gain = variation - (own - twin).square().sum(1)
    return float((trust * twin_trust * apart) @ gain / (trust @ (variation + 0.01) + torch.finfo().eps))
