"""Small meshes and pictures of them, with the truth known in closed form."""

from pathlib import Path

import numpy as np
import torch
import trimesh
from PIL import Image

from schemas.camera import Camera
from schemas.glb import encode_glb
from schemas.gltf import read_gltf
from schemas.mesh import Mesh, Part
from stages.geometry.colour import to_linear, to_srgb
from stages.geometry.surface import Surface

EXAMPLE = Path(__file__).parents[1] / "examples" / "armchair.png"
CPU = torch.device("cpu")
FRONT = Camera(0, 15, 3.0, 30)
RED, GREEN, BLUE, WHITE, BLACK = np.array([[200, 40, 40], [40, 180, 60], [40, 60, 200], [235] * 3, [20] * 3]) / 255


def as_mesh(shape):
    """A trimesh, centred with a longest side of 1."""
    vertices = (shape.vertices - shape.bounds.mean(0)) / shape.extents.max()
    return Mesh(vertices.astype(np.float32), shape.faces.astype(np.int32))


def ellipsoid(radii=(1, 1, 1), centre=(0, 0, 0)):
    return trimesh.creation.icosphere(3).apply_scale(radii).apply_translation(centre)


def box(extents=(1, 1, 1), centre=(0, 0, 0)):
    return trimesh.creation.box(extents).apply_translation(centre)


def choose(condition, one, other):
    return np.where(np.asarray(condition)[:, None], one, other)


def photograph(mesh, colour, camera=FRONT, light=None, size=512):
    """RGBA pixels. `colour` maps [N, 3] points to sRGB, and `light` maps their normals to [N] linear light."""
    surface = Surface(mesh, CPU)
    raster = surface.draw([camera], size)
    points = surface.points(raster)
    linear = to_linear(torch.tensor(np.broadcast_to(colour(points.positions.numpy()), (len(points), 3))))
    if light:
        linear = linear * torch.tensor(light(points.normals.numpy()))[:, None]
    pixels = np.zeros((size, size, 4), np.uint8)
    pixels[raster.mask[0]] = np.column_stack([to_srgb(linear) * 255, np.full(len(points), 255)]).round()
    return pixels


def stage(mesh, picture, camera=FRONT):
    """Saves both in the current folder. Returns the arguments that name them and state the camera."""
    Path("mine.glb").write_bytes(encode_glb([Part(mesh)]))
    Image.fromarray(picture).save("photo.png")
    angles = {"--azimuth": camera.azimuth, "--elevation": camera.elevation, "--fov": camera.fov, "--roll": 0}
    return ["mine.glb", "--image", "photo.png", *(word for pair in angles.items() for word in pair)]


def surface_samples(path, count=20_000, mip=0):
    """-> points, face normals, and [N, 5] sRGB colour, roughness and metallic, read bilinearly at a mip level."""
    from scipy.ndimage import map_coordinates

    (part,) = read_gltf(Path(path))
    shape = trimesh.Trimesh(part.mesh.vertices, part.mesh.faces, process=False)
    points, face = trimesh.sample.sample_surface(shape, count, seed=0)
    weights = trimesh.triangles.points_to_barycentric(shape.triangles[face], points)
    uv = np.einsum("nk,nkc->nc", weights, part.mesh.uv[part.mesh.faces[face]])
    maps = np.dstack([part.material.base_color, part.material.metallic_roughness[..., 1:]]) / 255
    side = len(maps) >> mip
    maps = maps.reshape(side, 1 << mip, side, 1 << mip, 5).mean((1, 3))
    where = uv.T[::-1] * side - 0.5
    values = np.stack([map_coordinates(maps[..., c], where, order=1, mode="nearest") for c in range(5)], 1)
    return points, shape.face_normals[face], values


def near(values, colour, tolerance=0.15):
    """The share of [N, 3 or more] values that have this colour."""
    return (abs(values[:, :3] - colour).max(1) < tolerance).mean()
