"""The cameras and control images that the texture stages make, against the reference tensors."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from schemas.artifacts import Subject
from schemas.mesh import Mesh
from stages.geometry.cameras import axes, eye, project
from stages.geometry.surface import Surface
from stages.networks.profiles import PROFILES, TRAINING_SIDE
from stages.texture.controls import atlas_geometry, control_depth, reference
from stages.texture.rig import draw_views, six_cameras
from tests.scenes import CPU, FRONT

GOLDEN = load_file(Path(__file__).with_name("texture-golden.safetensors"))
RIG = PROFILES["paper"].rig


@pytest.fixture(scope="module")
def surface():
    """The reference mesh, in glTF's frame at its own position and scale."""
    corners = GOLDEN["mesh.input_vertices"][:, [1, 2, 0]][GOLDEN["mesh.faces"]].reshape(-1, 3)
    uv = (GOLDEN["mesh.uv"] * [1, -1] + [0, 1])[GOLDEN["mesh.uv_faces"]].reshape(-1, 2)
    faces = np.arange(len(corners), dtype=np.int32).reshape(-1, 3)
    return Surface(Mesh(corners.astype(np.float32), faces, uv.astype(np.float32)), CPU)


@pytest.fixture(scope="module")
def subject(surface):
    return Subject(mesh=surface.mesh, picture=GOLDEN["image.rgba"], camera=FRONT)


def test_cameras(surface):
    cameras, corners = six_cameras(surface, 0, RIG), surface.vertices[surface.faces]
    assert np.allclose(TRAINING_SIDE * corners, GOLDEN["mesh.vertices"][GOLDEN["mesh.faces"]], atol=1e-5)
    matrices = [np.column_stack([axes(camera), -TRAINING_SIDE * axes(camera) @ eye(camera)]) for camera in cameras]
    assert np.allclose(matrices, GOLDEN["camera.world_to_view"], atol=1e-5)
    projected = torch.stack([project(camera, corners)[..., :2] for camera in cameras])
    assert np.allclose(projected, GOLDEN["camera.projected"][:, GOLDEN["mesh.faces"]], atol=1e-5)


def test_control_depth(subject, surface):
    ours, theirs = control_depth(draw_views(subject, surface, RIG), surface), GOLDEN["control.depth"]
    assert ((ours == 255) != (theirs == 255)).mean() < 0.001
    assert (abs(ours.astype(int) - theirs)[theirs < 255] <= 1).mean() > 0.995


def test_reference_image(subject, surface):
    assert (reference(subject, surface, RIG) != GOLDEN["image.reference"]).any(2).mean() < 0.001


def test_atlas_geometry(surface):
    geometry = atlas_geometry(surface, surface.draw_atlas(128))
    theirs = GOLDEN["inpaint.geometry"].reshape(6, 128, 128).transpose(1, 2, 0)
    charts = theirs.any(2)
    assert (geometry.any(2) != charts).mean() < 0.001
    geometry[..., 3:] = 1 - geometry[..., 3:]  # ours point outward, and the reference mesh's inward
    assert np.allclose(geometry[charts], theirs[charts], atol=1e-5)
