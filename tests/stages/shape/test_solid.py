"""The meshing that a GPU does, run on the CPU against the plain one."""

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from stages.geometry.bulk_collapse import collapse_in_bulk
from stages.geometry.isosurface import solid_surface
from stages.geometry.marching_cubes import march
from stages.geometry.topology import count_bodies, is_solid, volume
from stages.shape.solid import solid_on_device

GRID = np.moveaxis(np.mgrid[:48, :40, :44], 0, -1).astype(np.float32)


def ball(centre, radius):
    return (3 * (radius - np.linalg.norm(GRID - centre, axis=-1))).astype(np.float32)


def test_marching_gives_the_plain_surface_closed_at_the_side_of_the_grid():
    field = ball((6, 20, 22), 12.3)
    (vertices, faces), (plain, plain_faces) = march(torch.tensor(field)), solid_surface(field)
    assert len(faces) == len(plain_faces)
    assert KDTree(plain).query(vertices)[0].max() < 0.03
    assert is_solid(vertices.numpy(), faces.numpy())


@pytest.mark.parametrize(
    "extra", [ball((44, 4, 4), 1.2), ball((35, 20, 22), 4)], ids=["a speck is dropped", "a limb is joined"]
)
def test_a_hollow_ball_becomes_the_same_solid_as_on_the_cpu(extra):
    field = np.maximum(np.minimum(ball((16, 20, 22), 13), -ball((16, 20, 22), 7)), extra)
    vertices, faces = solid_on_device(torch.tensor(field), 1000)
    assert (len(faces), count_bodies(vertices, faces), is_solid(vertices, faces)) == (1000, 1, True)
    assert volume(vertices, faces) == pytest.approx(volume(*solid_surface(field)), rel=0.01)


@given(st.integers(0, 2**32 - 1), st.floats(0.3, 2.5))
def test_any_field_gives_a_solid(seed, blur):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(12, 12, 12)), blur)
    field = torch.tensor(3 * (field - field.mean()) / field.std()).round().float()
    assert is_solid(*solid_on_device(field, 100))


def test_bulk_collapse_keeps_a_thin_ring():
    ring = trimesh.creation.torus(1, 0.03, 128, 16)
    vertices, faces = collapse_in_bulk(torch.tensor(ring.vertices), torch.tensor(ring.faces), 400)
    assert (len(vertices), len(faces)) == (200, 400)  # still one handle
    assert is_solid(vertices.numpy(), faces.numpy())
    assert (vertices[:, :2].norm(dim=1) - 1).abs().max() < 0.08
