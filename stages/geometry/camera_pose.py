"""A camera as nine numbers that suit fitting, and the refinement of them against a picture's outline.

Frame coordinates are x right and y up from the picture's centre, in units of half its height.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from schemas.camera import Camera
from schemas.options import CameraOptions
from stages.geometry.cameras import axes, project
from stages.geometry.outline import Surface, coverage, trace

# Angles are in degrees. PERSPECTIVE is 1 / distance, so that it passes smoothly to orthographic. ZOOM is the log of
# frame units per mesh unit, and X and Y are where the origin appears. AIM is how far the view axis misses the origin.
AZIMUTH, ELEVATION, ROLL, PERSPECTIVE, ZOOM, X, Y, AIM_X, AIM_Y = range(9)
USUAL = np.array([0, 15, 0, 0.4, 0, 0, 0, 0, 0])
SPREAD = np.array([np.inf, 20, 5, 0.17, np.inf, np.inf, np.inf, 0.3, 0.3])  # of the prior about USUAL
STRIDE = np.array([10, 10, 10, 0.15, 0.2, 0.2, 0.2, 0.3, 0.3])  # the most that one step may change
FURTHEST = 500  # mesh units: orthographic to a tenth of a pixel, and float32 still resolves depth
PRECISION = 0.05  # pixels: gaps below this are sampling noise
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

    def jacobian(self, pose: np.ndarray, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """[9, N]: how fast each parameter moves [N, 3] `points` along [N, 2] `directions` in the frame.

        With (x, y, z) on the camera's axes, a point is at (X, Y) + scale (aim + ((x, y) - aim) / (1 - z / distance)).
        """
        camera, scale, roll = self.camera(pose), math.exp(pose[ZOOM]), math.radians(pose[ROLL])
        turn = axes(camera)
        local = points @ turn.T
        gain = 1 / (1 - local[:, 2] / camera.distance)
        off_axis = scale * gain * ((local[:, :2] - pose[AIM_X:]) * directions).sum(1)
        gradient = np.c_[scale * gain[:, None] * directions, off_axis * gain / camera.distance]
        spins = np.radians(np.array([-turn[:, 1], (math.cos(roll), -math.sin(roll), 0), (0, 0, -1)]))
        perspective = off_axis * gain * local[:, 2]
        zoom = off_axis + scale * directions @ pose[AIM_X:]
        if self.known.fov is not None:  # zooming then means coming closer
            zoom += perspective / camera.distance
        angles = spins @ np.cross(local, gradient).T
        return np.vstack([angles, perspective, zoom, directions.T, scale * (1 - gain) * directions.T])

    def free(self, *parameters: int) -> tuple[int, ...]:
        """Those of `parameters` that are not known."""
        known = self.known
        given = {AZIMUTH: known.azimuth, ELEVATION: known.elevation, ROLL: known.roll, PERSPECTIVE: known.fov}
        return tuple(parameter for parameter in parameters if given.get(parameter) is None)


class Window:
    """The part of [H, W] uint8 `alpha` within `box` (left, top, right, bottom), resampled by `scale`."""

    def __init__(self, alpha: np.ndarray, box: np.ndarray, scale: float) -> None:
        size = np.maximum(np.round((box[2:] - box[:2]) * scale), 2).astype(int)
        self.alpha = coverage(alpha, box, (size[1], size[0]))
        self.outline = trace(self.alpha)
        half, stretch = np.array(alpha.shape[::-1]) / 2, size / (box[2:] - box[:2])
        self.frame_to_pixels = half[1] * stretch * (1, -1)
        self._gain, self._offset = half * stretch * (1, -1), (half - box[:2]) * stretch - 0.5

    def project(self, camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[N, 3] points -> [N, 2] positions in the window, and [N] depths."""
        screen = project(camera, torch.from_numpy(points)).numpy()
        return screen[:, :2] * self._gain + self._offset, screen[:, 2]


@dataclass(frozen=True)
class Candidate:
    pose: np.ndarray  # [9]
    free: tuple[int, ...]  # the parameters that may change
    misfit: float = math.inf  # the log of the typical gap between the outlines, plus the prior's penalty


def refine(start: Candidate, surface: Surface, window: Window, lens: Lens, steps: int, evidence: float) -> Candidate:
    """Up to `steps` of Gauss-Newton on the gaps between the two outlines, matched both ways and robustly weighted.

    Against the prior, the outline counts as `evidence` independent measurements, each as noisy as the mean gap.
    """
    best, pose, free, target = replace(start, misfit=math.inf), start.pose, list(start.free), window.outline
    stalled = 0
    for step in range(steps + 1):
        pixels, depths = window.project(lens.camera(pose), surface.vertices)
        outline, points = surface.outline(pixels, depths, surface.mask(pixels, window.alpha.shape))
        if not len(points) or not len(target.positions):
            break
        stride = 1 + max(len(points), len(target.positions)) // MATCHES
        ours = np.r_[np.arange(0, len(points), stride), outline.nearest(target, stride)]
        theirs = np.r_[target.nearest(outline, stride), np.arange(0, len(target.positions), stride)]
        points, normals = points[ours], target.normals[theirs]
        offsets = outline.positions[ours] - target.positions[theirs]
        residuals = (offsets * normals).sum(1)
        # Up to a pixel along the outline is only the spacing of its samples.
        sideways = np.sqrt(((offsets**2).sum(1) - residuals**2).clip(0))
        gaps = np.hypot(residuals, (sideways - 1).clip(0))
        penalty = float((((pose - USUAL) / SPREAD)[free] ** 2).sum()) / (2 * evidence)
        misfit = math.log((gaps**0.75).mean() ** (1 / 0.75) + PRECISION) + penalty
        stalled = 0 if misfit < best.misfit - 0.02 else stalled + 1
        best = Candidate(pose, start.free, misfit) if misfit < best.misfit else best
        if step == steps or stalled == 2:
            break
        jacobian = (lens.jacobian(pose, points, normals * window.frame_to_pixels) * STRIDE[:, None])[free]
        noise = max(float(gaps.mean()), PRECISION)
        weights = evidence / (len(gaps) * noise * np.hypot(noise, gaps / 2))
        prior = (STRIDE / SPREAD)[free] ** 2
        hessian = (jacobian * weights) @ jacobian.T + np.diag(prior + 0.05)
        change = -np.linalg.solve(hessian, jacobian @ (weights * residuals) + prior * ((pose - USUAL) / STRIDE)[free])
        if np.abs(change @ jacobian).mean() < 0.05 * noise:
            break
        pose = pose.copy()
        pose[free] += change / max(1, np.abs(change).max()) * STRIDE[free]
        pose = lens.constrain(pose)
    return best
