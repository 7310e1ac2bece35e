from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
import torch
import trimesh

from schemas.camera import Camera
from schemas.errors import MeshgenError
from schemas.options import CameraOptions
from stages.geometry.camera_fit import POOR_OVERLAP, fit_camera
from stages.geometry.camera_pose import PERSPECTIVE, Lens
from stages.geometry.cameras import eye, project
from stages.geometry.outline import Surface
from stages.geometry.raster import rasterise

UNKNOWN = CameraOptions()


def normalised(mesh):
    vertices = (mesh.vertices - mesh.bounds.mean(0)) / mesh.extents.max()
    return torch.tensor(vertices, dtype=torch.float32), torch.tensor(mesh.faces)


def toy(subdivisions=0):
    """A body, a head and an arm: no two views are alike."""
    boxes = [[(0, 0, 0), (9, 4, 5)], [(6, 4, 1), (10, 8, 4)], [(1, 1, 5), (3, 2, 8)]]
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=bounds) for bounds in boxes])
    for _ in range(subdivisions):
        mesh = mesh.subdivide()
    return normalised(mesh)


def box():
    return normalised(trimesh.creation.box((1, 0.7, 0.4)))


def bottle():
    mesh = trimesh.creation.revolve([(0, 0), (3, 0), (3, 6), (1, 8), (1, 10), (0, 10)], sections=64)
    return normalised(trimesh.Trimesh(mesh.vertices[:, [1, 2, 0]], mesh.faces))


def photograph(mesh, camera, height=256):
    width = round(height * camera.aspect)
    mask = rasterise(project(camera, mesh[0])[None], mesh[1], (4 * height, 4 * width)).mask[0].numpy()
    alpha = cv2.resize(mask.astype(np.uint8) * 255, (width, height), interpolation=cv2.INTER_AREA)
    return np.repeat(alpha[..., None], 4, 2)


def pixels_apart(mesh, camera, other, height=256):
    """The mean over the vertices, hidden ones too."""
    offsets = (project(camera, mesh[0]) - project(other, mesh[0]))[:, :2] * torch.tensor([camera.aspect, 1])
    return float(offsets.norm(dim=1).mean()) * height / 2


CAMERAS = {
    "conventional": Camera(0, 22, 2.6, 35),
    "behind": Camera(-142, 8, 2.2, 42, roll=4),
    "below": Camera(70, -40, 3, 30),
    "steeply above": Camera(25, 72, 3, 30),
    "orthographic": Camera(40, 25, 400, 0.22),
    "wide": Camera(-35, 20, 1.2, 80),
    "in a corner": Camera(20, 10, 3, 45, aspect=2, shift=(0.6, -0.3)),
    "aimed beside": Camera(0, 10, 2.5, 45, target=(-0.8, 0, 0), aspect=2),
    "cut off": Camera(-60, 18, 2.6, 30, shift=(0.1, -0.7)),
}


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_recovers_the_camera(camera):
    fit = fit_camera(*toy(), photograph(toy(), camera), UNKNOWN)
    assert pixels_apart(toy(), camera, fit.camera) < 0.2
    assert fit.overlap > 0.98


def test_a_dense_soup_wound_at_random_fits_a_large_picture():
    vertices, faces = toy(subdivisions=4)
    shuffled = np.random.default_rng(0).permuted(np.arange(faces.numel()).reshape(-1, 3), axis=1)
    camera = CAMERAS["behind"]
    fit = fit_camera(vertices[faces.flatten()], torch.tensor(shuffled), photograph(toy(), camera, 900), UNKNOWN)
    assert pixels_apart(toy(), camera, fit.camera, height=512) < 0.2


def test_a_bottle_is_seen_from_exactly_the_front():
    fit = fit_camera(*bottle(), photograph(bottle(), Camera(77, 24, 2.4, 35)), UNKNOWN)
    assert (fit.camera.azimuth, fit.camera.roll, fit.camera.target) == (0, 0, (0, 0, 0))
    assert fit.camera.elevation == pytest.approx(24, abs=0.5)


def test_a_rolled_bottle_is_still_seen_from_the_front():
    camera = fit_camera(*bottle(), photograph(bottle(), Camera(77, 24, 2.4, 35, roll=6)), UNKNOWN).camera
    assert (camera.azimuth, camera.roll) == (0, pytest.approx(6, abs=0.1))


def test_a_sphere_gets_the_conventional_camera():
    sphere = normalised(trimesh.creation.icosphere(4))
    camera = fit_camera(*sphere, photograph(sphere, Camera(130, -50, 2, 40)), UNKNOWN).camera
    assert (camera.azimuth, camera.elevation, camera.roll) == (0, 15, 0)


@pytest.mark.parametrize("azimuth", [0, 35, -70])
def test_a_box_is_not_turned_round(azimuth):
    camera = Camera(azimuth, 20, 2.6, 35)
    fit = fit_camera(*box(), photograph(box(), camera), UNKNOWN)
    assert pixels_apart(box(), camera, fit.camera) < 0.3


def test_a_flat_card_is_seen_from_the_front():
    corners = torch.tensor([[-0.5, -0.3, 0], [0.5, -0.3, 0], [0.5, 0.3, 0], [-0.5, 0.3, 0]])
    card, camera = (corners, torch.tensor([[0, 1, 2], [0, 3, 2]])), Camera(25, 10, 2.5, 35)
    assert pixels_apart(card, camera, fit_camera(*card, photograph(card, camera), UNKNOWN).camera) < 0.3


@pytest.mark.parametrize("known", [{"azimuth": 218}, {"elevation": 8, "roll": 4}, {"fov": 42}])
def test_known_values_are_held_and_the_rest_fitted(known):
    camera = CAMERAS["behind"]
    fit = fit_camera(*toy(), photograph(toy(), camera), CameraOptions(**known))
    assert known.items() <= asdict(fit.camera).items()
    assert pixels_apart(toy(), camera, fit.camera) < 0.2


def test_wrong_known_values_are_held_too_with_the_eye_outside_the_mesh():
    known = CameraOptions(azimuth=90, elevation=-90, roll=170, fov=120)
    fit = fit_camera(*toy(), photograph(toy(), CAMERAS["conventional"]), known)
    assert asdict(known).items() <= asdict(fit.camera).items()
    assert np.linalg.norm(eye(fit.camera)) > toy()[0].norm(dim=1).max()
    assert fit.overlap < POOR_OVERLAP


def test_a_similar_object_gets_a_similar_camera():
    vertices, faces = toy(subdivisions=2)
    sketch = vertices * torch.tensor([0.92, 1.08, 1]) + 0.02 * torch.sin(7 * vertices.roll(1, 1))
    camera = fit_camera(vertices, faces, photograph((sketch, faces), Camera(0, 18, 2.6, 35)), UNKNOWN).camera
    assert (camera.azimuth, camera.elevation, camera.roll) == pytest.approx((0, 18, 0), abs=12)


def test_specks_and_translucency_change_nothing():
    camera = replace(CAMERAS["conventional"], distance=4)
    picture = photograph(toy(), camera) // 3
    picture[2:4, 250:252] = picture.max()
    assert pixels_apart(toy(), camera, fit_camera(*toy(), picture, UNKNOWN).camera) < 0.2


def test_a_tiny_picture_fits_within_a_pixel():
    camera = CAMERAS["conventional"]
    fit = fit_camera(*toy(), photograph(toy(), camera, 16), UNKNOWN)
    assert pixels_apart(toy(), camera, fit.camera, height=16) < 1


def test_a_picture_without_an_outline_gets_the_conventional_camera():
    camera = fit_camera(*toy(), np.full((40, 60, 4), 255, np.uint8), UNKNOWN).camera
    assert (camera.azimuth, camera.elevation, camera.roll) == (0, 15, 0)


def test_a_transparent_picture_is_refused():
    with pytest.raises(MeshgenError, match="transparent"):
        fit_camera(*toy(), np.zeros((32, 32, 4), np.uint8), UNKNOWN)


def test_the_outline_lies_exactly_on_the_outermost_edges():
    # The second triangle is hidden, and passes between the same pixel centres as the first.
    pixels = np.array([[1.3, 1.3], [6.6, 1.3], [1.3, 6.6], [1.4, 1.4], [6.4, 1.4], [1.4, 6.4]])
    surface = Surface(np.c_[pixels, np.zeros(6)], np.array([[0, 1, 2], [3, 4, 5]]))
    outline, points = surface.outline(pixels, np.ones(6), surface.mask(pixels, (8, 8)))
    x, y = outline.positions.T
    assert len(points) == 16
    assert (np.isclose(x, 1.3) | np.isclose(y, 1.3) | np.isclose(x + y, 7.9)).all()
    assert points[:, :2] == pytest.approx(outline.positions)


@pytest.mark.parametrize("fov", [None, 40])
def test_the_jacobian_matches_finite_differences(fov):
    lens, random = Lens(1.5, 0.7, CameraOptions(fov=fov)), np.random.default_rng(0)
    pose = np.array([50, 25, 10, 0.4, 0.3, 0.2, -0.1, 0.15, -0.2])
    points, directions = random.uniform(-0.4, 0.4, (20, 3)), random.normal(size=(20, 2))

    def along(pose):
        return (project(lens.camera(pose), torch.tensor(points))[:, :2].numpy() * (1.5, 1) * directions).sum(1)

    expected = np.stack([(along(pose + nudge) - along(pose - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(9)])
    free = list(lens.free(*range(9)))
    assert (PERSPECTIVE in free) == (fov is None)
    assert lens.jacobian(pose, points, directions)[free] == pytest.approx(expected[free], abs=1e-6)
