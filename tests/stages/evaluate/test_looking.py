import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from schemas.glb import encode_glb
from schemas.mesh import Material, Part
from stages.evaluate.preview import TILE
from tests.scenes import as_mesh, box, choose, ellipsoid

STEPS = ["shape", "conditions", "views", "materials", "atlas", "inpainted"]


def tiles(meshgen, part):
    Path("a.glb").write_bytes(encode_glb([part]))
    assert meshgen("preview", "a.glb").paths == [Path("a.preview.png")]
    sheet = np.array(Image.open("a.preview.png")).astype(int)
    return [sheet[row : row + TILE, column : column + TILE] for row in (0, TILE) for column in (0, TILE, 2 * TILE)]


@pytest.mark.parametrize("step", STEPS)
def test_inspect_and_validate_read_every_artifact(meshgen, generated, step):
    path = generated / f"{step}.zarr"
    report = json.loads(meshgen("inspect", path, "--json").out)
    assert (report["kind"], report["format_version"]) == (step.replace("inpainted", "atlas"), 1)
    assert report["mesh"]["solid"]
    assert f"faces {report['mesh']['faces']}" in meshgen("inspect", path).out
    assert meshgen("validate", path).paths == [path]


def test_inspect_measures_a_mesh_file(meshgen):
    box((1, 2, 3)).export("box.stl")
    figures = json.loads(meshgen("inspect", "box.stl", "--json").out)["mesh"]
    assert (figures["faces"], figures["extents"], figures["volume"], figures["bodies"]) == (12, [1, 2, 3], 6, 1)


@pytest.mark.parametrize("name", ["shape.zarr", "materials.zarr", "inpainted.zarr", "out.glb"])
def test_a_preview_shows_the_object_and_its_pictures(meshgen, generated, name):
    sheet = np.array(Image.open(meshgen("preview", generated / name, "-o", "sheet.png").paths[0])).astype(int)
    green = sheet[..., 1] > sheet[..., 0] + 20
    assert green[TILE:, 2 * TILE :].mean() > 0.03
    assert (green[:TILE, :TILE].mean() > 0.2) == (name in ("inpainted.zarr", "out.glb"))


def test_each_side_is_the_one_that_its_label_names(meshgen):
    mesh = as_mesh(ellipsoid())
    colors = choose(mesh.vertices[:, 0] > 0, [1, 0, 0], [0, 0, 1]).astype(np.float32)
    front, right, back, left, *_ = (
        tile[TILE // 2, [120, 264], 0] > 120 for tile in tiles(meshgen, Part(mesh, colors=colors))
    )
    assert [side.tolist() for side in (front, right, back, left)] == [[0, 1], [1, 1], [1, 0], [0, 0]]


def test_roughness_and_metal_show(meshgen):
    def brightest_blue(metallic, roughness):
        material = Material(base_color_factor=(0.8, 0, 0, 1), metallic_factor=metallic, roughness_factor=roughness)
        return tiles(meshgen, Part(as_mesh(ellipsoid()), material))[0][100:284, 100:284, 2].max()

    assert brightest_blue(0, 0.2) > 200  # a white highlight
    assert brightest_blue(0, 1) < 70
    assert brightest_blue(1, 0.2) < 70  # a metal's highlight has its own colour
