"""Rectangles of a picture, and the cameras that see just them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from schemas.camera import Camera
from schemas.errors import MeshgenError
from stages.geometry.pictures import subject_box


@dataclass(frozen=True)
class Crop:
    """In pixels. It may reach past the picture's frame."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around_subject(cls, picture: np.ndarray, fill: float) -> "Crop":
        """The square in which the subject is centred, its longer side spanning `fill`."""
        left, top, right, bottom = subject_box(picture[..., 3])
        if right == left:
            raise MeshgenError("picture.png has no subject: it is transparent throughout")
        side = round(max(right - left, bottom - top) / fill)
        return cls(round((left + right - side) / 2), round((top + bottom - side) / 2), side, side)

    def frame(self, picture: np.ndarray) -> "Crop":
        """The whole of `picture`, as a crop of this crop."""
        return Crop(-self.left, -self.top, picture.shape[1], picture.shape[0])

    def of(self, picture: np.ndarray, size: int) -> np.ndarray:
        """[H, W, 4] uint8 with straight alpha -> [size, size, 4] float32 in [0, 1], premultiplied."""
        height, width = picture.shape[:2]
        bottom, right = self.top + self.height, self.left + self.width
        inside = cv2.cvtColor(picture[max(self.top, 0) : bottom, max(self.left, 0) : right], cv2.COLOR_RGBA2mRGBA)
        margins = (max(margin, 0) for margin in (-self.top, bottom - height, -self.left, right - width))
        padded = cv2.copyMakeBorder(inside, *margins, cv2.BORDER_CONSTANT)
        method = cv2.INTER_AREA if size < self.height else cv2.INTER_LINEAR
        return cv2.resize(padded, (size, size), interpolation=method).astype(np.float32) / 255

    def camera(self, whole: Camera, width: int, height: int) -> Camera:
        """The camera of this crop of a `width` x `height` picture that `whole` took."""
        x, y = (1 + whole.shift[0]) * width / 2 - self.left, (1 - whole.shift[1]) * height / 2 - self.top
        fov = 2 * math.degrees(math.atan(math.tan(math.radians(whole.fov) / 2) * self.height / height))
        shift = (2 * x / self.width - 1, 1 - 2 * y / self.height)
        return replace(whole, fov=fov, aspect=self.width / self.height, shift=shift)
