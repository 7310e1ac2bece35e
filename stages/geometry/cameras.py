"""Projection for `schemas.camera.Camera`.

Screen points are (x, y, depth): x right and y up, both in [-1, 1] across the frame, and depth along the view axis.
"""

import math

import numpy as np
import torch
from torch import Tensor

from schemas.camera import Camera


def axes(camera: Camera) -> np.ndarray:
    """[3, 3]: the camera's right, up and backward directions, as rows."""
    azimuth, elevation, roll = np.radians([camera.azimuth, camera.elevation, camera.roll])
    back = np.array([np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)])
    right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
    up = np.cross(back, right)
    return np.stack([np.cos(roll) * right + np.sin(roll) * up, np.cos(roll) * up - np.sin(roll) * right, back])


def eye(camera: Camera) -> np.ndarray:
    return np.array(camera.target) + camera.distance * axes(camera)[2]


def focal(camera: Camera) -> tuple[float, float]:
    """Screen x and y of a point one unit off the axis at a depth of one."""
    vertical = 1 / math.tan(math.radians(camera.fov) / 2)
    return vertical / camera.aspect, vertical


def project(camera: Camera, points: Tensor) -> Tensor:
    """[..., 3] points in the mesh's frame -> [..., 3] screen points."""
    (fx, fy), (sx, sy) = focal(camera), camera.shift
    matrix = np.array([[fx, 0, -sx], [0, fy, -sy], [0, 0, -1]]) @ axes(camera)
    x, y, depth = (points @ points.new_tensor(matrix.T) - points.new_tensor(matrix @ eye(camera))).unbind(-1)
    return torch.stack([x / depth, y / depth, depth], -1)


def unproject(camera: Camera, screen: Tensor) -> Tensor:
    """The inverse of `project`."""
    depth = screen[..., 2:]
    across = (screen[..., :2] - screen.new_tensor(camera.shift)) / screen.new_tensor(focal(camera)) * depth
    local = torch.cat([across, camera.distance - depth], -1)
    return local @ screen.new_tensor(axes(camera)) + screen.new_tensor(camera.target)


def pixel_centres(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> Tensor:
    """[N] rows and columns of a picture of `shape` (height, width) -> [N, 2] screen x and y."""
    return torch.stack([(2 * columns + 1) / shape[1] - 1, 1 - (2 * rows + 1) / shape[0]], -1)


def framing(points: Tensor, cameras: list[Camera], fill: float) -> float:
    """The least distance at which each camera has all of `points` [N, 3] within `fill` of its square frame."""
    distances = []
    for camera in cameras:
        local = (points - points.new_tensor(camera.target)) @ points.new_tensor(axes(camera).T)
        distances.append(float((local[:, :2].abs().amax(1) * focal(camera)[1] / fill + local[:, 2]).max()))
    return max(distances)
