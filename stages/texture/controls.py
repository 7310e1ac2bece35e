"""What the paper's three texture networks are conditioned on, in the units that they were trained with."""

import math

import numpy as np
import torch

from schemas.artifacts import Rendered, Subject
from stages.geometry.raster import Raster
from stages.geometry.surface import Surface
from stages.geometry.topology import distinct, vertex_normals, volume
from stages.networks.profiles import TRAINING_SIDE, Rig
from stages.networks.texture.reference import reference_image
from stages.texture.rig import front_silhouette
from stages.texture.sheets import DEPTH_LEVELS


def reference(subject: Subject, surface: Surface, rig: Rig) -> np.ndarray:
    """[512, 512, 3] uint8: the cut-out, stretched over the mesh's silhouette."""
    return reference_image(subject.picture, front_silhouette(subject, surface, rig, 512))


def control_depth(rendered: Rendered, surface: Surface) -> np.ndarray:
    """A uint8 sheet. It spans the diagonal of the mesh's bounding cube, where the artifact's spans that of its box."""
    across_cube = (rendered.depth / DEPTH_LEVELS - 0.5) * surface.box.diagonal / math.sqrt(3) + 0.5
    return np.where(rendered.mask > 127, 255 * across_cube, 255).astype(np.uint8)


def atlas_geometry(surface: Surface, atlas: Raster) -> np.ndarray:
    """[S, S, 6] float32: position / 2 + 0.5 and normal / 2 + 0.5, and 0 outside the charts."""
    vertices = surface.vertices.cpu().numpy()
    first, place = distinct(vertices)
    normals = vertex_normals(vertices[first], place[surface.mesh.faces])[place]
    if volume(vertices, surface.mesh.faces) < 0:  # inside out, as the authors' own meshes are
        normals = -normals
    table = torch.tensor(np.hstack([TRAINING_SIDE * vertices, normals]).astype(np.float32), device=surface.device)
    geometry = table.new_zeros(*atlas.face.shape, 6)
    geometry[atlas.mask] = atlas.interpolate(table) / 2 + 0.5
    return geometry[0].cpu().numpy()
