import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from schemas.camera import Camera
from stages.geometry import raster as raster_module
from stages.geometry.cameras import eye, pixel_centres, project, unproject
from stages.geometry.crop import Crop
from stages.geometry.raster import rasterise
from stages.geometry.sampling import uv_to_screen

seeds = st.integers(0, 2**32 - 1)


def slow_depth(screen, faces, shape):
    """Tests every pixel against every triangle."""
    depth = np.full(shape, np.inf)
    for row, column in np.ndindex(shape):
        centre = [(2 * column + 1) / shape[1] - 1, 1 - (2 * row + 1) / shape[0], 1]
        for x, y, z in screen[faces].transpose(0, 2, 1):
            weights = np.linalg.solve([x, y, np.ones(3)], centre)
            if (weights > 0).all():
                depth[row, column] = min(depth[row, column], 1 / (weights @ (1 / z)))
    return depth


@given(seeds, st.sampled_from([16, 1 << 21]))
def test_it_matches_the_obvious_rasteriser_in_chunks_of_any_size(seed, chunk):
    screen = np.random.default_rng(seed).uniform([-1.5, -1.5, 1], [1.5, 1.5, 4], (2, 18, 3))
    faces = np.arange(18).reshape(6, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(raster_module, "chunk_size", lambda device: chunk)
        raster = rasterise(torch.tensor(screen).float(), torch.tensor(faces), (9, 13))
        depth_of_winner = raster.interpolate(torch.tensor(screen[0, :, 2:]).float())[: raster.mask[0].sum(), 0]
    assert np.allclose(raster.depth, [slow_depth(view, faces, (9, 13)) for view in screen], rtol=1e-3)
    assert np.allclose(depth_of_winner, raster.depth[0][raster.mask[0]], rtol=1e-3)


def test_a_pixel_on_a_shared_edge_is_drawn_exactly_once():
    square = uv_to_screen(torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]]))
    raster = rasterise(square[None], torch.tensor([[0, 1, 2], [0, 2, 3]]), (8, 8))
    assert raster.mask.all()
    assert raster.fragments == 64


def test_faces_behind_the_camera_or_without_area_draw_nothing():
    screen = torch.tensor([[[-1.0, -1, 1], [1, -1, 1], [0, 1, -1], [1, 1, 1]]])
    raster = rasterise(screen, torch.tensor([[0, 1, 2], [0, 0, 3]]), (8, 8))
    assert not raster.mask.any()
    assert raster.interpolate(screen[0]).shape == (0, 3)


def test_interpolated_points_project_onto_their_pixels():
    camera, corners = (
        Camera(30, 20, 1.5, 70, roll=10),
        torch.tensor([[-0.5, -0.5, 0.5], [0.5, -0.4, -0.9], [0, 0.6, 0]]),
    )
    raster = rasterise(project(camera, corners)[None], torch.tensor([[0, 1, 2]]), (32, 32))
    centres = pixel_centres(*raster.mask[0].nonzero().T, (32, 32))
    assert len(centres) > 50
    assert torch.allclose(project(camera, raster.interpolate(corners))[:, :2], centres, atol=1e-5)


def test_the_camera_follows_the_conventions():
    assert eye(Camera(90, 0, 2, 90)) == pytest.approx([2, 0, 0])
    up_and_right = torch.tensor([[1.0, 0.5, 0]])
    assert project(Camera(0, 0, 2, 90), up_and_right)[0].tolist() == pytest.approx([0.5, 0.25, 2])
    assert project(Camera(0, 0, 2, 90, roll=90), up_and_right)[0].tolist() == pytest.approx([0.25, -0.5, 2])
    assert project(Camera(0, 0, 2, 90, aspect=2, shift=(0.1, 0)), up_and_right)[0, 0] == pytest.approx(0.35)


@given(seeds)
def test_unprojecting_and_cropping_agree_with_projecting(seed):
    rng = np.random.default_rng(seed)
    camera = Camera(*rng.uniform([-180, -90, 3, 10], [180, 90, 9, 80]), (0.1, 0.2, 0.3), 15.0, 1.5, (0.2, -0.1))
    points = torch.tensor(rng.uniform(-1, 1, (5, 3)))
    screen = project(camera, points)
    assert torch.allclose(unproject(camera, screen), points)
    cropped = project(Crop(-20, 30, 100, 100).camera(camera, 300, 200), points)
    assert torch.allclose((cropped[:, 0] + 1) * 50 - 20, (screen[:, 0] + 1) * 150)
    assert torch.allclose((1 - cropped[:, 1]) * 50 + 30, (1 - screen[:, 1]) * 100)
