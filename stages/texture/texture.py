"""`texture`: every stage from `render-cond` to `inpaint-uv`, in memory."""

from collections.abc import Callable
from pathlib import Path

from schemas.artifacts import Artifact, Atlas, Shape
from schemas.options import Run, TextureOptions
from stages.texture.bake_uv import bake_uv
from stages.texture.decompose_pbr import decompose_pbr
from stages.texture.gen_views import gen_views
from stages.texture.inpaint_uv import inpaint_uv
from stages.texture.render_cond import render_cond

Keep = Callable[[Artifact], None]


def texture(
    source: Shape | Path,
    image: Path | None,
    mask: Path | None,
    options: TextureOptions,
    run: Run,
    keep: Keep = lambda artifact: None,
) -> Atlas:
    """Calls `keep` with each stage's result."""
    keep(conditions := render_cond(source, image, mask, options.camera, run))
    keep(views := gen_views(conditions, run))
    keep(materials := decompose_pbr(views, options.materials, run))
    keep(atlas := bake_uv(materials, options.bake, run))
    keep(complete := inpaint_uv(atlas, run))
    return complete
