"""Filling an atlas's holes from their neighbours on the 3D surface."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from schemas.artifacts import Atlas
from schemas.errors import MeshgenError
from stages.geometry.colour import to_bytes
from stages.geometry.patches import Patches
from stages.geometry.raster import Raster
from stages.geometry.surface import Points, Surface

SURVEY_SIZE = 512  # covered texels are read at about this size, and holes at the full one
HOLD = 4.0  # how firmly covered patches keep their values
FADE = 1e-4  # decides only parts that are cut off from everything covered


def filled_maps(atlas: Atlas, surface: Surface, raster: Raster) -> np.ndarray:
    """[S, S, 6] uint8: base colour and metallic-roughness, whole wherever `raster` covers them."""
    used, stride = raster.mask[0].cpu().numpy(), max(len(atlas.coverage) // SURVEY_SIZE, 1)
    needed = np.minimum(atlas.coverage, atlas.material_coverage) < 255
    needed[::stride, ::stride] = True
    index = np.flatnonzero(used & needed if (used & needed).any() else used)
    points = surface.points(raster, torch.from_numpy(index).to(surface.device))
    patches, maps = Patches(points), np.dstack([atlas.base_color, atlas.metallic_roughness])
    layers, coverages = np.split(maps.reshape(-1, 6), 2, 1), (atlas.coverage, atlas.material_coverage)
    for layer, coverage in zip(layers, coverages, strict=True):
        values, known = (torch.from_numpy(part[index]).to(surface.device) / 255 for part in (layer, coverage.ravel()))
        layer[index] = to_bytes(_fill(values, known, points, patches)).cpu().numpy()
    return maps


def _fill(values: Tensor, coverage: Tensor, points: Points, patches: Patches) -> Tensor:
    """[N, C] values at `points`, replaced by their surroundings' as far as [N] `coverage` is below 1."""
    means, known = patches.mean(values, coverage)
    covered = known.nonzero()[:, 0]
    if len(covered) == 0:
        raise MeshgenError("the atlas's coverage is empty, so there is nothing to fill its holes from")
    if (means[covered] - means[covered[0]]).abs().max() < 1 / 510:
        surroundings = means[covered[:1]]
        return torch.lerp(surroundings, values, coverage[:, None])
    centres = patches.centres.positions.cpu().numpy()
    closest = KDTree(centres[covered.cpu().numpy()]).query(centres)[1]
    smooth = patches.diffuse(means[covered[torch.from_numpy(closest).to(covered.device)]], HOLD * known + FADE)
    holes, filled = (coverage < 1).nonzero()[:, 0], values.clone()
    filled[holes] = torch.lerp(patches.interpolate(smooth, points[holes]), values[holes], coverage[holes, None])
    return filled
