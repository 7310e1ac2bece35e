"""The six cameras, and what they see of a subject's geometry."""

import math
from dataclasses import replace

import numpy as np
import torch

from schemas.artifacts import Rendered, Subject, carried
from schemas.camera import Camera
from stages.geometry.cameras import framing
from stages.geometry.surface import Surface
from stages.networks.profiles import Rig
from stages.texture.sheets import depth_sheet, paint_sheet, to_sheet

# Zero123++'s six views, with azimuths counted from the picture's camera.
AZIMUTHS, ELEVATIONS, FOV = (30, 90, 150, 210, 270, 330), (20, -10, 20, -10, 20, -10), 36.0
FILL = 0.97


def six_cameras(surface: Surface, front: float, rig: Rig) -> list[Camera]:
    """In the unit box."""
    cameras = [Camera(front + turn, float(rise), 1.0, FOV) for turn, rise in zip(AZIMUTHS, ELEVATIONS, strict=True)]
    distance = rig.distance or framing(surface.vertices, cameras, FILL)
    return [replace(camera, distance=distance) for camera in cameras]


def draw_views(subject: Subject, surface: Surface, rig: Rig) -> Rendered:
    cameras = six_cameras(surface, subject.camera.azimuth, rig)
    raster = surface.draw(cameras, rig.view_size)
    return Rendered(
        **carried(subject, Subject),
        cameras=tuple(map(surface.box.restore, cameras)),
        normal=paint_sheet(raster.mask, (surface.points(raster).normals + 1) / 2, 128),
        depth=depth_sheet(raster.depth, cameras[0].distance, surface.box.diagonal),
        mask=to_sheet(raster.mask.to(torch.uint8) * 255),
    )


def with_rig(rendered: Rendered, surface: Surface, rig: Rig) -> Rendered:
    """Draws it again if it was drawn for another profile."""
    distance = six_cameras(surface, rendered.camera.azimuth, rig)[0].distance * surface.box.size
    same = len(rendered.mask) == 3 * rig.view_size and math.isclose(
        rendered.cameras[0].distance, distance, rel_tol=1e-4
    )
    return rendered if same else draw_views(rendered, surface, rig)


def front_silhouette(subject: Subject, surface: Surface, rig: Rig, size: int) -> np.ndarray:
    """[size, size] bool, level with the mesh on the picture's side."""
    camera = replace(six_cameras(surface, 0, rig)[0], azimuth=subject.camera.azimuth, elevation=0)
    return surface.draw([camera], size).mask[0].cpu().numpy()
