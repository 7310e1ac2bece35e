"""Lit pictures of parts, with their PBR maps."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from schemas.camera import Camera
from schemas.mesh import Material, Part
from stages.geometry.cameras import axes, eye, project
from stages.geometry.colour import to_linear, to_srgb
from stages.geometry.normals import with_normals
from stages.geometry.pictures import reduce
from stages.geometry.raster import rasterise
from stages.geometry.sampling import bilinear, uv_to_screen
from stages.geometry.shading import shade

SUPERSAMPLING = 2


def render(parts: list[Part], cameras: list[Camera], size: int, device: torch.device) -> Tensor:
    """-> [B, size, size, 4]: premultiplied sRGB and alpha. The light moves with the camera."""
    tables, triangles = zip(*map(_vertex_table, parts), strict=True)
    offsets = np.cumsum([0, *map(len, tables)])
    table = torch.from_numpy(np.concatenate(tables)).to(device)
    faces = torch.from_numpy(np.concatenate([own + first for own, first in zip(triangles, offsets, strict=False)]))
    materials = list({id(part.material): part.material for part in parts}.values())
    numbers = {id(material): number for number, material in enumerate(materials)}
    owner = np.repeat([numbers[id(part.material)] for part in parts], [len(own) for own in triangles])
    fine = size * SUPERSAMPLING
    raster = rasterise(torch.stack([project(c, table[:, :3]) for c in cameras]), faces.to(device), (fine, fine))
    points, normals, uv, tint = raster.interpolate(table).split([3, 3, 2, 3], 1)
    material_of = torch.from_numpy(owner).to(device)[raster.face[raster.mask]]
    surface = points.new_zeros(len(points), 5)
    for number, material in enumerate(materials):
        pixels = (material_of == number).nonzero()[:, 0]
        surface[pixels] = _surface(material, uv[pixels], 2 * fine)
    view = raster.mask.nonzero()[:, 0]
    frames = points.new_tensor(np.stack([axes(camera) for camera in cameras]))[view]
    to_eye = points.new_tensor(np.stack([eye(camera) for camera in cameras]))[view] - points
    normals, to_eye = (F.normalize((frames * vectors[:, None]).sum(2), dim=1) for vectors in (normals, to_eye))
    normals = torch.where((normals * to_eye).sum(1, keepdim=True) < -0.3, -normals, normals)  # a face seen from behind
    radiance = shade(normals, to_eye, surface[:, :3] * tint, surface[:, 3:4], surface[:, 4:])
    images = points.new_zeros(len(cameras), fine, fine, 4)
    images[raster.mask] = F.pad(to_srgb(radiance), (0, 1), value=1)
    return F.avg_pool2d(images.permute(0, 3, 1, 2), SUPERSAMPLING).permute(0, 2, 3, 1)


def _vertex_table(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """[V, 11] positions, normals, UVs and colours, and [F, 3] faces."""
    mesh, colors = (
        with_normals(part.mesh),
        np.ones((len(part.mesh.vertices), 3)) if part.colors is None else part.colors,
    )
    assert mesh.normals is not None
    tint = np.ones_like(mesh.vertices)
    tint[mesh.faces] = colors[part.mesh.faces]
    uv = np.zeros((len(mesh.vertices), 2), np.float32) if mesh.uv is None else mesh.uv
    return np.hstack([mesh.vertices, mesh.normals, uv, tint]), mesh.faces.astype(np.int64)


def _surface(material: Material, uv: Tensor, largest_map: int) -> Tensor:
    """[N, 2] UVs -> [N, 5]: linear base colour, roughness and metallic."""
    screen = uv_to_screen(torch.where((uv < 0) | (uv > 1), uv % 1, uv))

    def texels(pixels: np.ndarray | None) -> Tensor:
        if pixels is None:
            return uv.new_ones(len(uv), 3)
        return bilinear(torch.tensor(reduce(pixels, largest_map)[..., :3], device=uv.device) / 255, screen)

    maps = torch.cat([to_linear(texels(material.base_color)), texels(material.metallic_roughness)[:, 1:]], 1)
    return maps * uv.new_tensor([*material.base_color_factor[:3], material.roughness_factor, material.metallic_factor])
