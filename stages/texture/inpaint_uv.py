"""`inpaint-uv`: fills what no view saw, and pads the gutters (paper, section 3.3).

The compact profile makes a geometric first guess: holes take their values from neighbours on the 3D surface.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from schemas.artifacts import Atlas, Origin, digest
from schemas.errors import MeshgenError
from schemas.options import Run
from stages.devices import pick_device
from stages.geometry.colour import to_bytes
from stages.geometry.padding import pad_outwards
from stages.geometry.patches import Patches
from stages.geometry.surface import Points, Surface
from stages.progress import step

SURVEY_SIZE = 512  # covered texels are read at about this size, and holes at the full one
HOLD = 4.0  # how firmly covered patches keep their values
FADE = 1e-4  # decides only parts that are cut off from everything covered


def inpaint_uv(atlas: Atlas, run: Run) -> Atlas:
    origin = Origin("inpaint-uv", {"atlas": digest(atlas)}, {}, run.seed, {"profile": run.profile})
    with step("Filling what no view saw"):
        surface = Surface(atlas.mesh, pick_device(run.device))
        raster = surface.draw_atlas(len(atlas.base_color))
        used = raster.mask[0].cpu().numpy()
        needed = np.minimum(atlas.coverage, atlas.material_coverage) < 255
        stride = max(len(used) // SURVEY_SIZE, 1)
        needed[::stride, ::stride] = True
        index = np.flatnonzero(used & needed if (used & needed).any() else used)
        points = surface.points(raster, torch.from_numpy(index).to(surface.device))
        patches, maps = Patches(points), np.dstack([atlas.base_color, atlas.metallic_roughness])
        for layer, coverage in zip(
            np.split(maps.reshape(-1, 6), 2, 1), (atlas.coverage, atlas.material_coverage), strict=True
        ):
            values, known = (
                torch.from_numpy(part[index]).to(surface.device) / 255 for part in (layer, coverage.ravel())
            )
            layer[index] = to_bytes(fill_holes(values, known, points, patches)).cpu().numpy()
        maps = pad_outwards(maps, used)
    return replace(
        atlas, complete=True, base_color=maps[..., :3].copy(), metallic_roughness=maps[..., 3:].copy(), origin=origin
    )


def fill_holes(values: Tensor, coverage: Tensor, points: Points, patches: Patches) -> Tensor:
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
