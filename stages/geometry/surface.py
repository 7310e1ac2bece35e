"""A mesh in the unit box, on a device, and the points on it that texturing works with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from schemas.camera import Camera
from schemas.mesh import Mesh
from stages.geometry.cameras import project
from stages.geometry.decimation import stand_in
from stages.geometry.normals import with_normals
from stages.geometry.raster import Raster, rasterise
from stages.geometry.sampling import uv_to_screen
from stages.geometry.unit_box import UnitBox

STAND_IN_FACES = 30_000


@dataclass(frozen=True)
class Points:
    positions: Tensor  # [N, 3]
    normals: Tensor  # [N, 3], unit length

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Tensor | slice) -> "Points":
        if isinstance(index, slice):
            return Points(self.positions[index], self.normals[index])
        return Points(self.positions.index_select(0, index), self.normals.index_select(0, index))

    @classmethod
    def joined(cls, pieces: list["Points"]) -> "Points":
        return cls(torch.cat([piece.positions for piece in pieces]), torch.cat([piece.normals for piece in pieces]))


class Surface:
    def __init__(self, mesh: Mesh, device: torch.device) -> None:
        mesh = with_normals(mesh)
        self.mesh, self.box, self.device = mesh, UnitBox.around(mesh.vertices), device
        self.vertices = torch.tensor(self.box.points(mesh.vertices), device=device)
        self.normals = torch.tensor(mesh.normals, device=device)
        self.faces = torch.tensor(mesh.faces, device=device).long()

    @cached_property
    def coarse(self) -> tuple[Tensor, Tensor]:
        """Vertices and faces that look the same, and are few enough to draw many times."""
        vertices, faces = stand_in(self.vertices.cpu().numpy(), self.faces.cpu().numpy(), STAND_IN_FACES)
        return torch.tensor(vertices, device=self.device), torch.tensor(faces, device=self.device)

    def draw(self, cameras: list[Camera], size: int) -> Raster:
        """`cameras` are in the unit box."""
        return rasterise(torch.stack([project(camera, self.vertices) for camera in cameras]), self.faces, (size, size))

    def points(self, raster: Raster) -> Points:
        """What the covered pixels show."""
        positions, normals = raster.interpolate(torch.cat([self.vertices, self.normals], 1)).chunk(2, 1)
        return Points(positions.contiguous(), F.normalize(normals, dim=1))

    def texels(self, size: int) -> tuple[Tensor, Points]:
        """The texels in use, as [N] indices into a flattened map, and the points that they colour.

        A face too small to cover a texel's centre claims the texel that it lies in, if that is free.
        """
        uv = torch.tensor(self.mesh.uv, device=self.device)
        uv = uv - uv.median(0).values.floor()  # a map repeats, so the UVs may lie in any one tile
        raster = rasterise(uv_to_screen(uv)[None], self.faces, (size, size))
        column, row = (uv[self.faces].mean(1) * size).long().clamp(0, size - 1).T
        missed = (~raster.mask[0, row, column]).nonzero()[:, 0]
        claimed, first = np.unique((row * size + column)[missed].cpu().numpy(), return_index=True)
        corners = self.faces[missed[torch.from_numpy(first).to(self.device)]]
        centres = Points(self.vertices[corners].mean(1), F.normalize(self.normals[corners].mean(1), dim=1))
        covered = raster.mask.flatten().nonzero()[:, 0]
        return torch.cat([covered, torch.from_numpy(claimed).to(self.device)]), Points.joined(
            [self.points(raster), centres]
        )
