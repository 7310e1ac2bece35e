from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh

from schemas.camera import Camera
from schemas.gltf import read_gltf
from schemas.mesh import Mesh
from schemas.store import read_artifact
from stages.geometry.unwrap import unwrap
from tests.gltf_validator import problems
from tests.scenes import BLUE, RED, as_mesh, box, choose, ellipsoid, near, photograph, stage, surface_samples

BOOT = as_mesh(trimesh.util.concatenate([box((1, 0.3, 0.4)), ellipsoid((0.2, 0.4, 0.15), (-0.3, 0.4, 0.05))]))


def two_tone(points):
    return choose(points[:, 0] < -0.3, RED, BLUE)


def textured(meshgen, mesh, *options):
    result = meshgen("texture", *stage(mesh, photograph(BOOT, two_tone)), "--texture-size", 256, *options)
    return result, read_gltf(result.paths[-1])[0]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2500, (1e4, -300, 7)), (1e-4, 0)])
def test_it_keeps_its_position_scale_uvs_and_faces(meshgen, scale, offset):
    mesh = unwrap(BOOT, 256)
    mesh = replace(mesh, vertices=(mesh.vertices * scale + offset).astype(np.float32))
    result, part = textured(meshgen, mesh)
    assert result.paths == [Path("mine.textured.glb")]
    assert "unwrap" not in result.err
    assert np.array_equal(part.mesh.vertices[part.mesh.faces], mesh.vertices[mesh.faces])
    assert np.array_equal(part.mesh.uv[part.mesh.faces], mesh.uv[mesh.faces])
    assert near(part.material.base_color.reshape(-1, 3) / 255, RED) > 0.1
    assert problems(result.paths[0]) == []


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (lambda uv: None, "no UVs"),
        (lambda uv: 0 * uv, "no area"),
        (lambda uv: 4 * uv, "tile"),
        (lambda uv: abs(2 * uv - 1), "overlap"),
    ],
)
def test_without_usable_uvs_it_is_unwrapped_and_the_user_is_told(meshgen, change, told):
    mesh = unwrap(BOOT, 256)
    result, part = textured(meshgen, replace(mesh, uv=change(mesh.uv)))
    assert any(told in line and "unwrap" in line for line in result.err.splitlines())
    assert np.array_equal(part.mesh.vertices[part.mesh.faces], mesh.vertices[mesh.faces])


@pytest.mark.parametrize("share", [0.5, 1])
def test_faces_wound_the_wrong_way_get_the_same_colours(meshgen, share):
    points, _, values = surface_samples(textured(meshgen, BOOT)[0].paths[0])
    when_sound = near(values, two_tone(points))
    flipped = np.random.default_rng(0).random(len(BOOT.faces)) < share
    result, part = textured(meshgen, replace(BOOT, faces=np.where(flipped[:, None], BOOT.faces[:, ::-1], BOOT.faces)))
    points, _, values = surface_samples(result.paths[0])
    assert near(values, two_tone(points)) > when_sound - 0.05 > 0.75
    assert part.material.double_sided


@pytest.mark.parametrize("shift", [0, -1e-6, 3])
def test_a_flat_sheet_whose_uvs_fill_any_one_tile(meshgen, shift):
    corners = np.float32([[-0.5, -0.3, 0], [0.5, -0.3, 0], [0.5, 0.3, 0], [-0.5, 0.3, 0]])
    sheet = Mesh(corners, np.int32([[0, 1, 2], [0, 2, 3]]), np.float32([[0, 1], [1, 1], [1, 0], [0, 0]]) + shift)
    (result,) = meshgen("texture", *stage(sheet, photograph(sheet, two_tone)), "--texture-size", 256).paths
    colours = read_gltf(result)[0].material.base_color / 255
    assert near(colours[:, :48].reshape(-1, 3), RED) == near(colours[:, 55:].reshape(-1, 3), BLUE) == 1


def test_the_camera_is_found_unless_it_is_stated(meshgen):
    truth = Camera(125, 25, 3, 35)
    arguments = stage(BOOT, photograph(BOOT, two_tone, truth))[:3]
    found = read_artifact(meshgen("render-cond", *arguments).paths[0]).camera
    assert (found.azimuth, found.elevation) == pytest.approx((125, 25), abs=1)
    result = meshgen("render-cond", *arguments, "--azimuth", 90, "--elevation", -30)
    stated = read_artifact(result.paths[0]).camera
    assert (stated.azimuth, stated.elevation) == (90, -30)
    assert "fits the mesh poorly" in result.err
