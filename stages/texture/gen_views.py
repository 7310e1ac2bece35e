"""`gen-views`: the mesh's six shaded views (paper, section 3.3).

The compact profile makes a geometric first guess: the picture where it shows the surface, then across the shape's
symmetry and along its bands, then continued smoothly. It carries albedo and lights it again, so that all views share
one light.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from schemas.artifacts import Conditions, Origin, Rendered, Views, carried, digest
from schemas.options import Run
from stages.devices import pick_device
from stages.geometry.colour import to_srgb
from stages.geometry.surface import Points
from stages.geometry.symmetry import Symmetries
from stages.progress import step
from stages.texture import revolving
from stages.texture.banding import banded
from stages.texture.mirroring import choose_mirror, mirrored
from stages.texture.scene import Scene, scene_of
from stages.texture.sheets import paint_sheet

HOLD = 0.5  # how firmly known colours are held: less takes the edge colour from a wider band
FADE = 0.002  # how soon the continuation gives way to the usual colour at its height
VERTICAL = 0.15  # colours tend to go round an upright object, not up it


def gen_views(conditions: Conditions, run: Run) -> Views:
    with step("Carrying the picture round the shape"):
        scene = scene_of(conditions, pick_device(run.device))
        shaded = paint_sheet(scene.sheets.mask, to_srgb(guess_albedo(scene) * scene.sheet_shading), 255)
    origin = Origin("gen-views", {"conditions": digest(conditions)}, {}, run.seed, {"profile": run.profile})
    return Views(**carried(conditions, Rendered), shaded=shaded, unpainted=shaded.copy(), origin=origin)


def guess_albedo(scene: Scene) -> Tensor:
    """[N, 3] linear colours at the sheets' points. Each source fills in what the ones before it left open."""
    symmetries = Symmetries(*(part.cpu().numpy() for part in scene.surface.coarse))
    sources: list[Callable[[Points], tuple[Tensor, Tensor]]] = [scene.seen]
    if (axis := symmetries.axis()).score >= revolving.LEAST_SCORE:
        sources.append(partial(revolving.revolved, scene, axis))
    if mirror := choose_mirror(scene, symmetries):
        sources.append(partial(mirrored, scene, mirror))
    sources.append(partial(banded, scene))
    points = scene.sheets.points
    total, unknown = torch.zeros_like(points.positions), points.positions.new_ones(len(points))
    for source in sources:
        index = unknown.nonzero()[:, 0]
        colours, trust = source(points[index])
        total.index_add_(0, index, colours * (trust * unknown[index])[:, None])
        unknown[index] *= 1 - trust
    index = unknown.nonzero()[:, 0]
    smooth = _continued(scene, total / (1 - unknown + 1e-6)[:, None], 1 - unknown)
    rest = scene.patches.interpolate(smooth, scene.sheet_points[index]).square()
    return total.index_add_(0, index, rest * unknown[index, None])


def _continued(scene: Scene, albedo: Tensor, trust: Tensor) -> Tensor:
    """[M, 3] roots of albedo for every patch. Roots blend about as the eye expects."""
    roots = torch.cat([albedo, scene.picture_albedo]).sqrt()
    colours, known = scene.patches.mean(roots, torch.cat([trust, scene.picture_trust]))
    usual = _usual_by_height(scene.patches.centres.positions[:, 1], colours, known)
    weights = HOLD * known**2 + FADE
    return scene.patches.diffuse(torch.lerp(colours, usual, (FADE / weights)[:, None]), weights, VERTICAL)


def _usual_by_height(heights: Tensor, colours: Tensor, known: Tensor) -> Tensor:
    """[M, 3]: the mean of the known colours at about each patch's height, with odd ones out weighted down."""
    levels = torch.linspace(-0.5, 0.5, 33, device=heights.device)
    nearby = (-(((levels[:, None] - heights) / 0.08) ** 2)).exp() + 1e-3
    weights = nearby * known
    for _ in range(4):
        usual = weights @ colours / (weights.sum(1, keepdim=True) + 1e-12)
        weights = nearby * known / (torch.cdist(usual, colours) + 0.1)
    return nearby.T @ usual / nearby.sum(0)[:, None]
