import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from stages.geometry.decimation import decimate_solid
from stages.geometry.edge_collapse import collapse_edges
from stages.geometry.isosurface import solid_surface
from stages.geometry.normals import with_normals
from stages.geometry.smoothing import smooth
from stages.geometry.symmetry import Symmetries
from stages.geometry.topology import count_bodies, is_solid, vertex_normals, volume
from tests.scenes import as_mesh, box, ellipsoid

GRID = np.moveaxis(np.mgrid[:64, :64, :64], 0, -1).astype(np.float32)


def ball(centre, radius):
    return radius - np.linalg.norm(GRID - centre, axis=-1)


def test_what_counts_as_a_solid():
    cube = box()
    assert is_solid(cube.vertices, cube.faces)
    assert is_solid(cube.triangles.reshape(-1, 3), np.arange(36).reshape(12, 3))
    assert not is_solid(cube.vertices, cube.faces[1:])
    assert not is_solid(cube.vertices, cube.faces[:, ::-1])
    for touching in ((1, 1, 0), (1, 1, 1)):  # along an edge, and at a corner
        pair = trimesh.util.concatenate([cube, box(centre=touching)])
        assert not is_solid(pair.vertices, pair.faces)


def test_cavities_are_filled_floaters_dropped_and_a_broken_limb_joined():
    shell = np.minimum(ball((24, 32, 32), 14), -ball((24, 32, 32), 8))
    vertices, faces = solid_surface(np.max([shell, ball((45, 32, 32), 4), ball((56, 56, 56), 3)], 0))
    assert count_bodies(vertices, faces) == 1
    assert volume(vertices, faces) == pytest.approx(4 / 3 * np.pi * (14**3 + 4**3), rel=0.02)
    assert vertices.max(0) == pytest.approx([49, 46, 46], abs=0.2)


def test_two_separate_objects_both_stay():
    assert count_bodies(*solid_surface(np.maximum(ball((14, 32, 32), 10), ball((50, 32, 32), 8)))) == 2


@given(st.integers(0, 2**32 - 1), st.floats(0.3, 2.5))
def test_any_field_gives_a_solid_that_survives_smoothing_and_decimation(seed, blur):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(14, 14, 14)), blur)
    vertices, faces = solid_surface((3 * (field - field.mean()) / field.std()).round().astype(np.float32))
    assert is_solid(vertices, faces)
    fewer = decimate_solid(smooth(vertices, faces), faces, len(faces) // 4)
    assert is_solid(*fewer)
    assert len(fewer[1]) < len(faces)


def test_edge_collapse_reaches_its_count_and_keeps_a_thin_ring():
    ring = trimesh.creation.torus(1, 0.03, 128, 16)
    vertices, faces = collapse_edges(ring.vertices, ring.faces, 300)
    assert len(faces) == 300
    assert is_solid(vertices, faces)
    assert len(vertices) == len(faces) // 2  # still one handle
    assert abs(np.linalg.norm(vertices[:, :2], axis=1) - 1).max() < 0.08


def test_smoothing_flattens_bumps_but_keeps_edges_and_thin_parts():
    cube = 14.3 - abs(GRID - (32, 24, 32)).max(-1)
    rod = np.minimum(1.3 - np.hypot(GRID[..., 0] - 32.2, GRID[..., 2] - 32.3), 14 - abs(GRID[..., 1] - 46))
    bumps = 1.5 * gaussian_filter(np.random.default_rng(0).normal(size=cube.shape), 1.2)
    rough, faces = solid_surface(3 * np.maximum(cube + bumps, rod))
    smoothed = smooth(rough, faces)
    offset = abs(rough - (32, 24, 32))
    side, edge, on_rod = (
        (offset[:, 0] > 13) & (offset[:, 1:].max(1) < 11),
        offset[:, ::2].min(1) > 13.5,
        abs(rough[:, 1] - 50) < 5,
    )

    def roughness(vertices):
        return abs(vertex_normals(vertices, faces)[side, 1:]).mean()

    def radius(vertices, chosen, centre):
        return np.linalg.norm(vertices[chosen, ::2] - centre, axis=1).mean()

    assert roughness(smoothed) < roughness(rough) / 3
    assert radius(smoothed, edge, 32) > radius(rough, edge, 32) - 0.25
    assert radius(smoothed, on_rod, (32.2, 32.3)) > 0.85 * radius(rough, on_rod, (32.2, 32.3))


def test_a_cube_gets_hard_edges_and_a_ball_none():
    cube, ball = with_normals(as_mesh(box())), with_normals(as_mesh(ellipsoid()))
    assert len(cube.vertices) == 24
    assert np.array_equal(cube.normals[cube.faces], box().face_normals[:, None].repeat(3, 1))
    assert np.allclose(ball.normals, 2 * ball.vertices, atol=0.02)


def test_the_mirror_and_axis_of_a_mug_are_found():
    body = trimesh.creation.cylinder(0.3, segment=[[-0.1, -0.4, 0], [-0.1, 0.4, 0]])
    mug = trimesh.util.concatenate([body, box((0.25, 0.4, 0.08), (0.32, 0, 0))])
    mug.apply_transform(trimesh.transformations.rotation_matrix(0.6, [0, 1, 0]))
    symmetries = Symmetries(mug.vertices, mug.faces)
    assert abs(symmetries.mirrors()[0].normal @ [np.sin(0.6), 0, np.cos(0.6)]) > 0.9995
    assert symmetries.axis().centre == pytest.approx([-0.1 * np.cos(0.6), 0, 0.1 * np.sin(0.6)], abs=0.005)
    assert Symmetries(box().vertices, box().faces).axis().score < 0.3 < 0.7 < symmetries.axis().score
