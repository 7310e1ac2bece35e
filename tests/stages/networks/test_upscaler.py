import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from schemas.errors import MeshgenError
from schemas.store import read_artifact
from stages.networks import upscaler
from stages.networks.checkpoints import Weights
from stages.networks.upscaler import REAL_ESRGAN, Upscaler

CPU = torch.device("cpu")
TILES = np.random.default_rng(0).integers(0, 256, (2, 20, 20, 3), np.uint8)


def copying_rrdbnet(width=8, growth=32):
    """One block, under the released file's names, with weights that make it repeat each pixel."""
    sizes = {"conv_first": (width, 3), "conv_last": (3, width)}
    sizes |= dict.fromkeys(("conv_body", "conv_up1", "conv_up2", "conv_hr"), (width, width))
    for dense in (1, 2, 3):
        sizes |= {f"body.0.rdb{dense}.conv{i + 1}": (growth if i < 4 else width, width + i * growth) for i in range(5)}
    tensors = {}
    for name, size in sizes.items():
        weight = torch.zeros(*size, 3, 3)
        tensors[f"{name}.weight"] = weight if "body" in name else torch.nn.init.dirac_(weight)
        tensors[f"{name}.bias"] = torch.zeros(size[0])
    return tensors


@pytest.fixture
def open_with(tmp_path, monkeypatch):
    try:
        REAL_ESRGAN.require()
    except MeshgenError as error:
        pytest.skip(str(error))
    monkeypatch.setenv("MESHGEN_CACHE", str(tmp_path / "cache"))

    def run(tensors):
        (tmp_path / "sberbank-ai/Real-ESRGAN").mkdir(parents=True)
        torch.save(tensors, tmp_path / "sberbank-ai/Real-ESRGAN/RealESRGAN_x4.pth")
        return REAL_ESRGAN.open(Weights(tmp_path), CPU)

    return run


def test_a_checkpoint_in_the_released_layout(open_with):
    assert np.array_equal(open_with(copying_rrdbnet()).upscale(TILES), TILES.repeat(4, 1).repeat(4, 2))


def test_a_missing_tensor(open_with):
    tensors = copying_rrdbnet()
    del tensors["body.0.rdb2.conv3.bias"]
    with pytest.raises(MeshgenError, match=r"RealESRGAN_x4.pth does not fit"):
        open_with(tensors)


def test_patches_join_without_seams(monkeypatch):
    sides = []

    def blur(pixels):
        sides.extend(pixels.shape[2:])
        return F.interpolate(F.avg_pool2d(pixels, 5, 1, 2), scale_factor=4)

    blur.device, blur.dtype = CPU, torch.float32
    whole = Upscaler(blur).upscale(TILES)
    sides.clear()
    monkeypatch.setattr(upscaler, "PATCH", 8)
    monkeypatch.setattr(upscaler, "MARGIN", 2)
    assert np.array_equal(Upscaler(blur).upscale(TILES), whole)
    assert max(sides) == 12


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel", None)
    with pytest.raises(MeshgenError, match=r"spandrel, which is not installed.*\[upscale\]"):
        REAL_ESRGAN.open(Weights(tmp_path), CPU)


def test_baking_uses_the_enlarged_views(meshgen, generated, monkeypatch, tmp_path):
    def swap_red_and_green(self, tiles):
        return tiles[..., [1, 0, 2]].repeat(4, 1).repeat(4, 2)

    (tmp_path / "weights").mkdir()
    torch.save(copying_rrdbnet(), tmp_path / "weights" / "RealESRGAN_x4.pth")
    monkeypatch.setattr(type(REAL_ESRGAN), "require", lambda self: None)
    monkeypatch.setattr(type(REAL_ESRGAN), "open", lambda *_: Upscaler.__new__(Upscaler))
    monkeypatch.setattr(Upscaler, "upscale", swap_red_and_green)
    result = meshgen("bake-uv", generated / "materials.zarr", "--upscale", "--weights", "weights", "-o", "a.zarr")
    plain, enlarged = read_artifact(generated / "atlas.zarr"), read_artifact(result.paths[0])
    swapped = abs(enlarged.base_color.astype(int) - plain.base_color[..., [1, 0, 2]]).max(2) < 4
    assert 0.4 < swapped[plain.coverage == 255].mean() < 0.9  # all but what the picture shows
    assert np.array_equal(enlarged.coverage, plain.coverage)
    assert "sberbank-ai/Real-ESRGAN/RealESRGAN_x4.pth" in enlarged.origin.model
