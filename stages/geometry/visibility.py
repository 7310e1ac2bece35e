"""Whether a camera sees a point, from its depth map."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from schemas.camera import Camera
from stages.geometry.cameras import eye, focal, project
from stages.geometry.sampling import nearest, ramp
from stages.geometry.surface import Points

STEEPEST = 6.0  # depth changes faster than this many pixel widths a pixel only at an edge


def cosines(camera: Camera, points: Points) -> Tensor:
    """[N]: between each normal and the direction to the eye. Negative for a face seen from behind."""
    to_eye = points.positions.new_tensor(eye(camera)) - points.positions
    ones = to_eye.new_ones(3)  # summing three columns this way is several times quicker on a CPU
    return (to_eye * points.normals) @ ones / (to_eye.square() @ ones).sqrt()


@dataclass(frozen=True)
class DepthMap:
    """The depth is negative where a face is seen from behind. That tells the two sides of a thin wall apart, whichever
    way the mesh is wound."""

    camera: Camera
    signed_depth: Tensor  # [H, W], infinite on the background

    @classmethod
    def of(cls, camera: Camera, mask: Tensor, points: Points) -> "DepthMap":
        """From the `points` at the pixels of an [H, W] `mask`."""
        signed_depth = points.positions.new_full(mask.shape, torch.inf)
        signed_depth[mask] = project(camera, points.positions)[:, 2].copysign(cosines(camera, points))
        return cls(camera, signed_depth)

    @property
    def pixel(self) -> float:
        """The width of a pixel at the camera's target."""
        return 2 * self.camera.distance / focal(self.camera)[1] / len(self.signed_depth)

    @cached_property
    def _shows_backs(self) -> bool:
        """Smooth normals turn a few pixels of any outline away from the eye, which does not count."""
        return bool((self.signed_depth < 0).sum() > 0.02 * self.signed_depth.isfinite().sum())

    def outward(self, points: Points) -> Points:
        """The points at this map's pixels, with each normal on the side that the camera sees."""
        if not self._shows_backs:
            return points
        return Points(points.positions, points.normals * cosines(self.camera, points).sign()[:, None])

    def may_see(self, points: Points, least_cosine: float) -> Tensor:
        """The indices of the points that are worth a `look`."""
        cosine = cosines(self.camera, points)
        return ((cosine.abs() if self._shows_backs else cosine) > least_cosine).nonzero()[:, 0]

    def look(self, points: Points, slack: float = 0.0) -> tuple[Tensor, Tensor]:
        """-> [N, 3] screen points, and [N] view cosines that fade to 0 at `slack` from the surface seen."""
        screen, cosine = project(self.camera, points.positions), cosines(self.camera, points)
        gap = (nearest(self.signed_depth, screen) - screen[:, 2].copysign(cosine)).abs()
        cosine = cosine.abs()
        seen = ramp(gap.clamp(max=1e3) * cosine, 1.4 * self.pixel + slack, self.pixel + slack / 3)
        return screen, cosine * seen * ((screen[:, 0].abs() < 1) & (screen[:, 1].abs() < 1))

    def beside_nearer(self, radius: int) -> Tensor:
        """[H, W]: pixels within `radius` of a surface that stands well in front of them."""
        depth = self.signed_depth.abs()
        return depth + _greatest_nearby(-depth, radius) > STEEPEST * radius * self.pixel

    def beside_further(self, radius: int) -> Tensor:
        """[H, W]: pixels within `radius` of the background, or of a surface well behind them."""
        depth = self.signed_depth.abs()
        return _greatest_nearby(depth, radius) - depth > STEEPEST * radius * self.pixel


def _greatest_nearby(image: Tensor, radius: int) -> Tensor:
    padded = F.pad(image, (radius,) * 4, value=-torch.inf)
    for axis in (0, 1):
        padded = torch.stack([padded.narrow(axis, i, image.shape[axis]) for i in range(2 * radius + 1)]).amax(0)
    return padded
