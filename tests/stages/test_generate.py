import json
import struct

import numpy as np
import trimesh
from PIL import Image

from schemas.gltf import read_gltf
from tests.gltf_validator import problems
from tests.scenes import EXAMPLE, surface_samples


def test_the_glb_passes_the_validator(generated):
    assert problems(generated / "out.glb") == []


def test_the_glb_has_both_maps_and_explicit_factors(generated):
    content = (generated / "out.glb").read_bytes()
    (material,) = json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])["materials"]
    pbr = material["pbrMetallicRoughness"]
    assert (pbr["baseColorFactor"], pbr["metallicFactor"], pbr["roughnessFactor"]) == ([1, 1, 1, 1], 1, 1)
    loaded = trimesh.load_mesh(generated / "out.glb").visual.material
    assert loaded.baseColorTexture.size == loaded.metallicRoughnessTexture.size == (1024, 1024)


def test_welded_it_is_one_solid_of_unit_size_with_normals_shared_across_seams(generated):
    mesh = read_gltf(generated / "out.glb")[0].mesh
    welded = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert (welded.is_volume, welded.body_count) == (True, 1)
    assert 19_000 < len(mesh.faces) <= 20_000
    assert abs(welded.extents.max() - 1) < 1e-6
    assert len(np.unique(np.hstack([mesh.vertices, mesh.normals]), axis=0)) == len(welded.vertices) < len(mesh.vertices)


def test_the_armchair_is_green_all_round_on_brown_legs(generated):
    points, _, values = surface_samples(generated / "out.glb")
    red, green = values[:, 0], values[:, 1]
    assert (green > red)[(points[:, 1] > -0.1) & (points[:, 2] < -0.2)].mean() > 0.95
    assert (red > green)[points[:, 1] < points[:, 1].min() + 0.08].mean() > 0.8
    assert values[:, 4].max() == 0


def test_a_tiny_photo_becomes_a_light_asset(meshgen):
    picture = Image.open(EXAMPLE)
    Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB").resize((40, 40)).save(
        "a.jpg"
    )
    (result,) = meshgen("generate", "a.jpg", "--faces", 500, "--texture-size", 128).paths
    (part,) = read_gltf(result)
    assert 450 < len(part.mesh.faces) <= 500
    assert part.material.base_color.shape == (128, 128, 3)
    assert trimesh.Trimesh(part.mesh.vertices, part.mesh.faces).is_volume
    assert problems(result) == []
