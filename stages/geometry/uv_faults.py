"""Judging a mesh's own UVs."""

import numpy as np
import torch

from schemas.mesh import Mesh
from stages.geometry.raster import rasterise
from stages.geometry.sampling import uv_to_screen
from stages.geometry.topology import area_vectors, face_areas, in_first_tile
from stages.geometry.unit_box import UnitBox


def uv_fault(mesh: Mesh) -> str | None:
    """Why a picture cannot be baked onto the mesh's UVs, if it cannot."""
    if mesh.uv is None:
        return "has no UVs"
    if not np.isfinite(mesh.uv).all():
        return "has UVs that are not numbers"
    uv = in_first_tile(mesh.uv, mesh.faces)
    area = face_areas(UnitBox.around(mesh.vertices).points(mesh.vertices), mesh.faces)
    area /= area.sum()
    uv_area = abs(area_vectors(np.pad(uv, ((0, 0), (0, 1))), mesh.faces)[:, 2])
    if area[(abs(uv[mesh.faces] - 0.5) > 0.51).any((1, 2))].sum() > 0.01:
        return "has UVs that tile beyond one map"
    if area[uv_area < 1e-3 * area].sum() > 0.05:
        return "has UVs with next to no area"
    if uv_area.sum() <= 2:  # more is certain to overlap, and slow to draw
        raster = rasterise(uv_to_screen(torch.tensor(uv))[None], torch.tensor(mesh.faces).long(), (512, 512))
        if int(raster.mask.sum()) >= 0.95 * raster.fragments:
            return None
    return "has UVs that overlap"
