"""`decompose-pbr`: shaded views become albedo, roughness and metallic (paper, section 3.3).

The compact profile makes a geometric first guess: it divides out the light that it estimates from the normals.
"""

from dataclasses import asdict

import torch

from schemas.artifacts import Materials, Origin, Rendered, Views, carried, digest
from schemas.options import MaterialOptions, Run
from stages.devices import pick_device
from stages.geometry.colour import to_linear, to_srgb, unlit
from stages.progress import step
from stages.texture.finish import estimate_finish
from stages.texture.scene import scene_of
from stages.texture.sheets import paint_sheet, painted_over, to_views


def decompose_pbr(views: Views, options: MaterialOptions, run: Run) -> Materials:
    with step("Separating materials from light"):
        device = pick_device(run.device)
        scene = scene_of(views, device)
        mask = scene.sheets.mask
        albedo = unlit(to_linear(to_views(views.shaded, device)[mask] / 255), scene.sheet_shading)
        roughness, metallic = (
            estimate if stated is None else torch.full_like(estimate, stated)
            for estimate, stated in zip(
                estimate_finish(scene).maps(albedo), (options.roughness, options.metallic), strict=True
            )
        )
        albedo_sheet = paint_sheet(mask, to_srgb(albedo), 255)
    return Materials(
        **carried(views, Rendered),
        albedo=albedo_sheet,
        roughness=paint_sheet(mask, roughness, 255),
        metallic=paint_sheet(mask, metallic, 0),
        unpainted=albedo_sheet.copy(),
        painted=painted_over(views.shaded, views.unpainted),
        picture_shading=scene.picture_shading[..., 0].cpu().numpy(),
        origin=Origin("decompose-pbr", {"views": digest(views)}, asdict(options), run.seed, {"profile": run.profile}),
    )
