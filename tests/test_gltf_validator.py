import numpy as np
import pytest

from schemas.glb import encode_glb
from schemas.mesh import Mesh, Part
from tests import gltf_validator

GLB = encode_glb([Part(Mesh(np.eye(3, dtype=np.float32), np.array([[0, 1, 2]], np.int32)))])


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (GLB[:-8], "GLB_UNEXPECTED_END_OF_CHUNK_DATA"),
        (GLB.replace(b'"max":[1.0', b'"max":[2.0'), "ACCESSOR_MAX_MISMATCH"),
        (GLB.replace(b"doubleSided", b"tripleSided"), "UNEXPECTED_PROPERTY"),  # only a warning
        (b"not a mesh", "Invalid data"),
    ],
    ids=["truncated", "error", "warning", "other"],
)
def test_a_broken_file_is_caught(tmp_path, content, code):
    (tmp_path / "a.glb").write_bytes(content)
    assert code in " ".join(gltf_validator.problems(tmp_path / "a.glb"))


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_validator_skips_except_in_ci(tmp_path, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(gltf_validator, "MODULE", tmp_path / "absent")
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as caught:
        gltf_validator.problems(tmp_path / "a.glb")
    assert caught.type is outcome
