"""`bake-uv`: the views, and the picture itself, fused in UV space (paper, section 3.3 and A.3).

Each texel is the softmax-weighted mean of the views that see it, by view cosine at a temperature of 0.1. Beyond the
paper, visibility is tested for each texel, and the picture is a seventh view that comes first where it sees well.
"""

import math
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from schemas.artifacts import Atlas, Materials, Origin, digest
from schemas.mesh import Mesh
from schemas.options import BakeOptions, Run
from stages.devices import chunk_size, pick_device
from stages.geometry.colour import to_bytes, to_srgb
from stages.geometry.sampling import bilinear, nearest, ramp
from stages.geometry.surface import Points, Surface
from stages.geometry.topology import area_vectors
from stages.geometry.unwrap import unwrap, uv_fault
from stages.geometry.visibility import DepthMap
from stages.progress import log, step
from stages.texture.projector import Projector
from stages.texture.sheets import SheetGeometry, painted_over, to_views

TEMPERATURE = 0.1
GRAZING, FACING = 0.1, 0.3  # view cosines between which a view starts to count
EDGE = 2  # pixels beside a jump in depth, where a view's colours may belong to the other surface
PAINT_PRIORITY = 1e6  # a person's paint outweighs any unpainted view


@dataclass(frozen=True)
class View:
    depth_map: DepthMap
    values: Tensor  # [S, S, C] float
    weight: Tensor  # [S, S]: 0 at depth edges, else 1, or more for a pixel that should win


def bake_uv(materials: Materials, options: BakeOptions, run: Run) -> Atlas:
    size, device = options.texture_size, pick_device(run.device)
    surface = Surface(_with_uv(materials.mesh, size), device)
    with step("Baking the views"):
        views = _views(materials, surface)
        projector = Projector(materials, surface, _texels_per_unit(surface, size))
        shading = torch.tensor(materials.picture_shading, device=device)[..., None]
        maps, atlas = torch.zeros(size * size, 7, dtype=torch.uint8, device=device), surface.draw_atlas(size)
        if (used := float(atlas.mask.float().mean())) < 0.1:
            log.warning("The UVs use only %.1f%% of the map; raise --texture-size if it looks blurry", 100 * used)
        for texels in atlas.covered.split(chunk_size(device)):
            maps[texels] = to_bytes(_bake(surface.points(atlas, texels), views, projector, shading))
        layers = maps.view(size, size, -1).cpu().numpy()
    return Atlas(
        mesh=surface.mesh,
        picture=materials.picture,
        camera=materials.camera,
        complete=False,
        base_color=layers[..., :3].copy(),
        metallic_roughness=np.dstack([np.full((size, size), 255, np.uint8), layers[..., 3:5]]),
        coverage=layers[..., 5].copy(),
        material_coverage=layers[..., 6].copy(),
        origin=Origin("bake-uv", {"materials": digest(materials)}, asdict(options)),
    )


def fuse(points: Points, views: list[View]) -> tuple[Tensor, Tensor]:
    """-> [N, C] values, and [N] coverage from 0, where no view sees a point, to 1."""
    total = points.positions.new_zeros(len(points), views[0].values.shape[2])
    weights, coverage = points.positions.new_zeros(2, len(points))
    for view in views:
        index = view.depth_map.may_see(points, GRAZING)
        screen, cosine = view.depth_map.look(points[index])
        usable = ramp(cosine, GRAZING, FACING) * nearest(view.weight, screen)
        weight = usable * (cosine / TEMPERATURE).exp()
        total.index_add_(0, index, bilinear(view.values, screen) * weight[:, None])
        weights.index_add_(0, index, weight)
        coverage.index_add_(0, index, usable)
    return total / (weights[:, None] + 1e-12), coverage.clamp(max=1)


def _bake(points: Points, views: list[View], projector: Projector, shading: Tensor) -> Tensor:
    """-> [N, 7]: sRGB base colour, roughness, metallic, and the coverage of the first and of the other two."""
    fused, coverage = fuse(points, views)
    albedo, trust = projector.albedo(points, shading)
    trust = trust * (1 - fused[:, 5])
    together, index = trust + (1 - trust) * coverage, trust.nonzero()[:, 0]
    fused[index, :3] = torch.lerp(fused[index, :3], to_srgb(albedo[index]), (trust / together)[index, None])
    return torch.cat([fused[:, :5], together[:, None], coverage[:, None]], 1)


def _views(materials: Materials, surface: Surface) -> list[View]:
    """Their channels are sRGB albedo, roughness, metallic, and whether a person painted the pixel."""
    painted = materials.painted | painted_over(materials.albedo, materials.unpainted)
    sheet = np.dstack([materials.albedo, materials.roughness, materials.metallic, painted * np.uint8(255)])
    views = []
    for depth_map, pixels in zip(
        SheetGeometry.read(materials, surface).depth_maps, to_views(sheet, surface.device) / 255, strict=True
    ):
        edges = depth_map.beside_nearer(EDGE) | depth_map.beside_further(EDGE)
        views.append(View(depth_map, pixels, ~edges * (1 + PAINT_PRIORITY * pixels[..., 5])))
    return views


def _with_uv(mesh: Mesh, size: int) -> Mesh:
    if (fault := uv_fault(mesh)) is None:
        return mesh
    with step(f"The mesh {fault}: unwrapping it"):
        return unwrap(mesh, size)


def _texels_per_unit(surface: Surface, size: int) -> float:
    """Along the surface, where the atlas is nearly at its densest."""
    assert surface.mesh.uv is not None
    area = np.linalg.norm(area_vectors(surface.vertices.cpu().numpy(), surface.mesh.faces), axis=1)
    uv_area = abs(area_vectors(np.pad(surface.mesh.uv, ((0, 0), (0, 1))), surface.mesh.faces)[:, 2])
    return size * math.sqrt(np.quantile(uv_area / (area + 1e-20), 0.9, weights=area, method="inverted_cdf"))
