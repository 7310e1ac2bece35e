"""A camera as nine numbers that suit fitting, and the refinement of them against a picture's outline.

Frame coordinates are x right and y up from the picture's centre, in units of half its height.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from schemas.camera import Camera
from schemas.options import CameraOptions
from stages.geometry.cameras import axes, project
from stages.geometry.outline import Surface, trace

# Angles are in degrees. PERSPECTIVE is 1 / distance, so that it passes smoothly to orthographic. ZOOM is the log of
# frame units per mesh unit, and X and Y are where the origin appears. AIM is how far the view axis misses the origin.
AZIMUTH, ELEVATION, ROLL, PERSPECTIVE, ZOOM, X, Y, AIM_X, AIM_Y = range(9)
USUAL = np.array([0, 15, 0, 0.35, 0, 0, 0, 0, 0])
SPREAD = np.array([np.inf, 20, 4, 0.12, np.inf, np.inf, np.inf, 0.3, 0.3])  # of the prior about USUAL
STRIDE = np.array([10, 10, 10, 0.15, 0.2, 0.2, 0.2, 0.3, 0.3])  # the most that one step may change
FURTHEST = 500  # mesh units: orthographic to a tenth of a pixel, and float32 still resolves depth
EVIDENCE = 20  # an outline's errors are correlated: it counts as this many independent measurements
MATCHES = 800  # about the most each way in one step


@dataclass(frozen=True)
class Lens:
    """Turns poses, [9] arrays, into cameras that respect what is known."""

    aspect: float
    radius: float  # of the mesh about the origin
    known: CameraOptions

    def constrain(self, pose: np.ndarray) -> np.ndarray:
        pose, nearest = pose.copy(), 1.05 * self.radius
        pose[ELEVATION] = np.clip(pose[ELEVATION], -90, 90)
        pose[PERSPECTIVE] = np.clip(pose[PERSPECTIVE], 1 / FURTHEST, 1 / nearest)
        if self.known.fov is not None:
            pose[ZOOM] = min(pose[ZOOM], -math.log(nearest * math.tan(math.radians(self.known.fov) / 2)))
        return pose

    def camera(self, pose: np.ndarray) -> Camera:
        azimuth, elevation, roll, perspective, zoom, x, y, aim_x, aim_y = pose.tolist()
        scale, fov = math.exp(zoom), self.known.fov
        if fov is None:
            fov = 2 * math.degrees(math.atan(perspective / scale))
        distance = 1 / (scale * math.tan(math.radians(fov) / 2))
        shift = (x + scale * aim_x) / self.aspect, y + scale * aim_y
        camera = Camera(azimuth, elevation, distance, fov, roll=roll, aspect=self.aspect, shift=shift)
        if aim_x or aim_y:
            camera = replace(camera, target=tuple((pose[AIM_X:] @ axes(camera)[:2]).tolist()))
        return camera

    def free(self, *parameters: int) -> tuple[int, ...]:
        """Those of `parameters` that are not known."""
        known = self.known
        given = {AZIMUTH: known.azimuth, ELEVATION: known.elevation, ROLL: known.roll, PERSPECTIVE: known.fov}
        return tuple(parameter for parameter in parameters if given.get(parameter) is None)


class Window:
    """The part of [H, W] `alpha` within `box` (left, top, right, bottom), resampled by `scale`."""

    def __init__(self, alpha: np.ndarray, box: np.ndarray, scale: float) -> None:
        size = np.maximum(np.round((box[2:] - box[:2]) * scale), 2).astype(int)
        crop = alpha[box[1] : box[3], box[0] : box[2]].astype(np.float32) / alpha.max()
        self.alpha = cv2.resize(crop, size.tolist(), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        self.outline = trace(self.alpha)
        self.scale = scale
        half, stretch = np.array(alpha.shape[::-1]) / 2, size / (box[2:] - box[:2])
        self._gain, self._offset = half * stretch * (1, -1), (half - box[:2]) * stretch - 0.5

    def project(self, camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[N, 3] points -> [N, 2] positions in the window, and [N] depths."""
        screen = project(camera, torch.from_numpy(points)).numpy()
        return screen[:, :2] * self._gain + self._offset, screen[:, 2]


@dataclass(frozen=True)
class Candidate:
    pose: np.ndarray  # [9]
    free: tuple[int, ...]  # the parameters that may change
    error: float = math.inf  # the typical gap between the outlines, in the pixels of the last window


def refine(start: Candidate, surface: Surface, window: Window, lens: Lens, steps: int) -> Candidate:
    """Up to `steps` of Gauss-Newton on the gaps between the two outlines, matched both ways and robustly weighted."""
    best, pose, free, target = replace(start, error=math.inf), start.pose, list(start.free), window.outline
    for step in range(steps + 1):
        pixels, depths = window.project(lens.camera(pose), surface.vertices)
        outline, points = surface.outline(pixels, depths, surface.mask(pixels, window.alpha.shape))
        if not len(points) or not len(target.positions):
            break
        stride = 1 + max(len(points), len(target.positions)) // MATCHES
        ours = np.r_[np.arange(0, len(points), stride), outline.nearest(target, stride)]
        theirs = np.r_[target.nearest(outline, stride), np.arange(0, len(target.positions), stride)]
        points, positions, normals = points[ours], outline.positions[ours], target.normals[theirs]
        offsets = positions - target.positions[theirs]
        residuals = (offsets * normals).sum(1)
        # Up to a pixel along the outline is only the spacing of its samples.
        sideways = np.sqrt(((offsets**2).sum(1) - residuals**2).clip(0))
        gaps = np.hypot(residuals, (sideways - 1).clip(0))
        error = float(np.sqrt(gaps).mean() ** 2)
        settled = error > 0.98 * best.error
        best = Candidate(pose, start.free, error) if error < best.error else best
        if step == steps or (settled and step > 1):
            break
        nudges = 1e-4 * np.diag(STRIDE)[free]
        moved = np.stack([window.project(lens.camera(pose + nudge), points)[0] for nudge in nudges])
        jacobian = ((moved - positions) * normals).sum(2) / 1e-4  # [free, N], per STRIDE
        noise = max(float(gaps.mean()), 0.05)
        weights = EVIDENCE / (len(gaps) * (noise**2 + (gaps / 2) ** 2))
        prior = (STRIDE / SPREAD)[free] ** 2
        hessian = (jacobian * weights) @ jacobian.T + np.diag(prior + 0.05)
        change = -np.linalg.solve(hessian, jacobian @ (weights * residuals) + prior * ((pose - USUAL) / STRIDE)[free])
        pose = pose.copy()
        pose[free] += change / max(1, np.abs(change).max()) * STRIDE[free]
        pose = lens.constrain(pose)
    return best
