"""`render-cond`: the mesh's normals, depth and mask from six cameras (paper, A.3)."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from schemas.artifacts import Conditions, Origin, Shape, digest
from schemas.camera import Camera
from schemas.errors import UsageError
from schemas.mesh import Mesh
from schemas.options import CameraOptions, Run
from stages.devices import pick_device
from stages.geometry.camera_fit import POOR_OVERLAP, fit_camera
from stages.geometry.cameras import framing
from stages.geometry.mesh_reading import read_mesh
from stages.geometry.surface import Surface
from stages.networks.cutout import cut_out
from stages.networks.profiles import PROFILES
from stages.progress import log, step
from stages.texture.sheets import depth_sheet, paint_sheet, to_sheet

# Zero123++'s six views, with azimuths counted from the picture's camera.
AZIMUTHS, ELEVATIONS, FOV = (30, 90, 150, 210, 270, 330), (20, -10, 20, -10, 20, -10), 36.0
FILL = 0.97


def render_cond(
    source: Shape | Path, image: Path | None, mask: Path | None, options: CameraOptions, run: Run
) -> Conditions:
    """`source` is a shape, which has its own picture and camera, or a mesh file, which needs an `image`."""
    if image is None and (mask is not None or not isinstance(source, Shape)):
        raise UsageError(
            "--mask needs --image" if mask else f"{source} is a mesh file, so give its picture with --image"
        )
    device = pick_device(run.device)
    mesh: Mesh = source.mesh if isinstance(source, Shape) else read_mesh(source)
    if image is not None:
        with step("Cutting out the subject"):
            picture = cut_out(image, mask, device)
    elif isinstance(source, Shape):
        picture = source.picture
    surface = Surface(mesh, device)
    if isinstance(source, Shape) and options == CameraOptions() and np.array_equal(picture, source.picture):
        camera = source.camera
    else:
        camera = _find_camera(surface, picture, options)
    with step("Drawing six views"):
        cameras = _six_cameras(surface.vertices, camera.azimuth)
        raster = surface.draw(cameras, PROFILES[run.profile].view_size)
        normal = paint_sheet(raster.mask, (surface.points(raster).normals + 1) / 2, 128)
    roles = {"shape" if isinstance(source, Shape) else "mesh": source, "picture": image, "mask": mask}
    inputs = {role: digest(content) for role, content in roles.items() if content is not None}
    return Conditions(
        mesh=surface.mesh,
        picture=picture,
        camera=camera,
        cameras=tuple(map(surface.box.restore, cameras)),
        normal=normal,
        depth=depth_sheet(raster.depth, cameras[0].distance, surface.box.diagonal),
        mask=to_sheet(raster.mask.to(torch.uint8) * 255),
        origin=Origin("render-cond", inputs, asdict(options), model={"profile": run.profile}),
    )


def _find_camera(surface: Surface, picture: np.ndarray, known: CameraOptions) -> Camera:
    with step("Finding the picture's camera"):
        fit = fit_camera(*surface.coarse, picture, known)
    camera = fit.camera
    log.info(
        "Azimuth %.1f, elevation %.1f, fov %.1f; the silhouettes overlap by %.0f%%",
        *(camera.azimuth, camera.elevation, camera.fov, 100 * fit.overlap),
    )
    if fit.overlap < POOR_OVERLAP:
        log.warning("The picture fits the mesh poorly; check that +Y is up, or state --azimuth and --elevation")
    return surface.box.restore(camera)


def _six_cameras(vertices: torch.Tensor, front: float) -> list[Camera]:
    """All at the one distance that just keeps the mesh in every frame."""
    cameras = [Camera(front + turn, float(rise), 1.0, FOV) for turn, rise in zip(AZIMUTHS, ELEVATIONS, strict=True)]
    distance = framing(vertices, cameras, FILL)
    return [replace(camera, distance=distance) for camera in cameras]
