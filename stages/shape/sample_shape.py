"""`sample-shape`: a picture becomes a clean solid (paper, section 3.2)."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from schemas.artifacts import Origin, Shape, digest
from schemas.camera import Camera
from schemas.errors import MeshgenError
from schemas.mesh import Mesh
from schemas.options import Run, ShapeOptions
from stages.devices import pick_device
from stages.geometry.decimation import decimate_solid
from stages.geometry.isosurface import solid_surface
from stages.geometry.smoothing import smooth
from stages.geometry.topology import vertex_normals
from stages.geometry.unit_box import UnitBox
from stages.networks.cutout import cut_out
from stages.networks.profiles import PROFILES
from stages.networks.shape_model import Sample, shape_model
from stages.progress import log, step
from stages.shape.silhouette import match_silhouette
from stages.shape.straightening import straighten


def sample_shape(picture: Path, mask: Path | None, options: ShapeOptions, run: Run) -> Shape:
    device, profile = pick_device(run.device), PROFILES[run.profile].shape
    steps = options.steps or profile.steps
    guidance = profile.guidance if options.guidance is None else options.guidance
    with step("Cutting out the subject"):
        cutout = cut_out(picture, mask, device)
    with step(f"Sampling the shape with seed {run.seed}"):
        model = shape_model(profile, device)
        sample = model.sample(cutout, run.seed, steps, guidance)
    with step("Making a clean solid"):
        mesh, camera = solid_mesh(sample, cutout, options.faces)
    origin = Origin(
        "sample-shape",
        {"picture": digest(picture)} | ({"mask": digest(mask)} if mask else {}),
        asdict(replace(options, steps=steps, guidance=guidance)),
        run.seed,
        {"profile": run.profile} | model.identity,
    )
    return Shape(mesh=mesh, picture=cutout, camera=camera, latent=sample.latent, origin=origin)


def solid_mesh(sample: Sample, cutout: np.ndarray, most_faces: int) -> tuple[Mesh, Camera]:
    """The sample's surface, upright and centred with a longest side of 1, and the picture's camera for it."""
    cells = len(sample.field)
    field = match_silhouette(sample.field, sample.crop.of(cutout, 4 * cells)[..., 3])
    if not (sample.field > 0).any() or not (field > 0).any():
        raise MeshgenError("the shape has an empty surface; try another --seed, or a picture with a fuller subject")
    vertices, faces = solid_surface(field)
    vertices = (smooth(vertices, faces) + 0.5) * 2 / cells - 1
    frame = straighten(sample.frame, vertices, faces)
    vertices, faces = decimate_solid(frame.upright(vertices).astype(np.float32), faces, most_faces)
    if len(faces) > most_faces:
        log.warning("This shape needs %d faces to stay a solid, more than the %d asked for", len(faces), most_faces)
    box = UnitBox.around(vertices)
    vertices = box.points(vertices)
    camera = sample.crop.frame(cutout).camera(frame.camera, sample.crop.width, sample.crop.height)
    normals = vertex_normals(vertices, faces).astype(np.float32)
    return Mesh(vertices, faces.astype(np.int32), normals=normals), box.camera(camera)
