import sys

import numpy as np
import pytest
import torch
from PIL import Image

from schemas.errors import MeshgenError
from schemas.store import read_artifact
from stages.networks.birefnet import BIREFNET
from stages.networks.checkpoints import Weights
from stages.networks.cutout import cut_out

CPU = torch.device("cpu")


def stand_in(folder, side=1024):
    """BiRefNet's interface, with a logit of 5 times the normalised red."""
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        matte (float[1, 3, {side}, {side}] input_image) => (float[1, 1, {side}, {side}] output_image)
        <float[1, 3, 1, 1] kernel = {{5, 0, 0}}> {{ output_image = Conv(input_image, kernel) }}
    """)
    file = folder / "BiRefNet-ONNX/onnx/model.onnx"
    file.parent.mkdir(parents=True)
    onnx.save(model, file)
    return file


def cut(folder, pixels):
    Image.fromarray(pixels).save(folder / "picture.png")
    return cut_out(folder / "picture.png", None, CPU, Weights(folder), "birefnet")


def test_the_matte_is_the_sigmoid_of_the_normalised_picture(tmp_path):
    stand_in(tmp_path)
    alpha = BIREFNET.open(Weights(tmp_path), CPU).matte(np.full((30, 50, 3), (140, 0, 255), np.uint8))
    assert alpha.shape == (30, 50)
    assert np.all(alpha == round(255 / (1 + np.exp(-5 * (140 / 255 - 0.485) / 0.229))))


def test_the_network_chooses_the_subject_and_haze_is_dropped(tmp_path):
    stand_in(tmp_path)
    pixels = np.full((120, 160, 3), 90, np.uint8)  # an alpha of 14
    pixels[30:60, 40:70] = 255, 0, 0
    pixels[30:60, 110:150] = 0, 0, 255
    alpha = cut(tmp_path, pixels)[..., 3]
    assert np.array_equal(alpha > 127, pixels[..., 0] == 255)
    assert not alpha[:, 90:].any()


def test_a_cut_out_needs_no_network(tmp_path):
    pixels = np.zeros((120, 160, 4), np.uint8)
    pixels[30:60, 40:70] = 255
    assert np.array_equal(cut(tmp_path, pixels), pixels)


def test_a_truncated_model(tmp_path, capfd):
    file = stand_in(tmp_path)
    file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(MeshgenError, match=r"model.onnx is cut short"):
        BIREFNET.open(Weights(tmp_path), CPU)
    assert capfd.readouterr() == ("", "")


def test_another_model(tmp_path):
    stand_in(tmp_path, side=512)
    with pytest.raises(MeshgenError, match="not one picture of 1024x1024"):
        BIREFNET.open(Weights(tmp_path), CPU)


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MeshgenError, match=r"onnxruntime, which is not installed.*\[birefnet\]"):
        cut(tmp_path, np.zeros((64, 64, 3), np.uint8))


def test_the_option_reaches_the_cut_out(meshgen, tmp_path):
    stand_in(tmp_path)
    pixels = np.full((120, 160, 3), 90, np.uint8)
    pixels[30:90, 20:70], pixels[30:90, 100:150] = (255, 0, 0), (0, 0, 255)
    Image.fromarray(pixels).save("two.png")
    shape = read_artifact(meshgen("sample-shape", "two.png", "--matting", "birefnet", "--weights", ".").paths[0])
    assert np.array_equal(shape.picture[..., 3] > 127, pixels[..., 0] == 255)
