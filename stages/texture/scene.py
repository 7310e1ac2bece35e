"""What the first guesses of `gen-views` and `decompose-pbr` both work from: the surface, the picture and its light."""

import torch
from torch import Tensor

from schemas.artifacts import Rendered, carried, digest
from schemas.errors import MeshgenError
from stages.geometry.cameras import pixel_centres
from stages.geometry.colour import luminance
from stages.geometry.padding import pad_outwards
from stages.geometry.patches import Patches
from stages.geometry.sampling import bilinear
from stages.geometry.surface import Points, Surface
from stages.texture.lighting import Exposure, Lights, choose_pairs, fit_light
from stages.texture.projector import SIZE, Projector
from stages.texture.sheets import SheetGeometry

FULLY_LIT = 0.72  # the picture is taken to be exposed so that this quantile of its light shows true colours
DARKEST = 0.25  # dividing by less would raise noise and errors of geometry, not colour


class Scene:
    def __init__(self, rendered: Rendered, device: torch.device) -> None:
        self.surface = Surface(rendered.mesh, device)
        self.sheets = SheetGeometry.read(rendered, self.surface)
        self.projector = projector = Projector(rendered, self.surface)
        mask, self.picture_points = projector.mask, projector.depth_map.outward(projector.points)
        self.picture_trust = projector.look(projector.points)[1]
        if not (self.picture_trust > 0.5).any():
            raise MeshgenError("the picture does not lie over the mesh from its camera, so it has no colours to give")
        self.patches = Patches(Points.joined([self.sheets.outward, self.picture_points]))
        exposure = Exposure.of(self.patches.centres, self.surface)
        self.light = self._fit_light(exposure)
        reach = torch.cat([exposure.sky(), exposure.lamp(self.light.towards_lamp)], 1)
        on_sheets, in_picture = (
            self.light.shading(points.normals, *self.patches.interpolate(reach, points).chunk(2, 1))
            for points in (self.sheets.outward, self.picture_points)
        )
        full = in_picture.quantile(FULLY_LIT)
        self.sheet_shading = (on_sheets / full).clamp(min=DARKEST)  # [N, 1], at the sheets' points
        shading = full.new_ones(SIZE, SIZE, 1)
        shading[mask] = (in_picture / full).clamp(min=DARKEST)
        self.picture_shading = torch.from_numpy(pad_outwards(shading.cpu().numpy(), mask.cpu().numpy())).to(device)
        self.picture_albedo = self.seen(projector.points)[0]  # [K, 3], at `picture_points`

    def seen(self, points: Points, slack: float = 0.0) -> tuple[Tensor, Tensor]:
        """-> [N, 3] linear colours that the picture gives the points, with the light divided out, and [N] trust."""
        return self.projector.albedo(points, self.picture_shading, slack)

    def _fit_light(self, exposure: Exposure) -> Lights:
        mask = self.projector.mask
        rows, columns = mask.nonzero().T
        colours, usable = self.picture_trust.new_zeros(SIZE, SIZE, 3), torch.zeros_like(mask)
        colours[mask] = bilinear(self.projector.colours, pixel_centres(rows, columns, (SIZE, SIZE)))
        usable[mask] = self.picture_trust > 0.5
        pairs, weights = (part.to(mask.device) for part in choose_pairs(colours, usable))
        chosen = (mask.flatten().cumsum(0) - 1)[pairs.flatten()]
        patch = self.patches.patch_of(len(self.sheets.outward) + chosen)
        brightness = luminance(colours.flatten(0, 1)[pairs.flatten()])
        normals = self.picture_points.normals[chosen]
        return fit_light(brightness, normals, exposure[patch], weights, self.projector.camera.azimuth)


_latest: dict[tuple[str, torch.device], Scene] = {}


def scene_of(rendered: Rendered, device: torch.device) -> Scene:
    """Keeps the latest, which the next stage in the same process asks for again."""
    key = digest(Rendered(**carried(rendered, Rendered))), device
    if key not in _latest:
        _latest.clear()
        _latest[key] = Scene(rendered, device)
    return _latest[key]
