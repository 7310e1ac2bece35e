import collections
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

from schemas.errors import MeshgenError
from stages.networks import conversion
from stages.networks.catalogue import RELEASE, Checkpoint
from stages.networks.checkpoints import Weights

NET = Checkpoint("net.pth", 1000, RELEASE)
BASE = torch.arange(24.0).reshape(4, 6)
TENSORS = {
    "flag": torch.tensor([True, False, True]),
    "whole": BASE,
    "shared": BASE,
    "transposed": BASE.T,
    "slice": BASE[1:3, 2:5],
    "one of a column": BASE[2:3, 1],
    "expanded": BASE[0].expand(3, 6),
    "parameter": torch.nn.Parameter(BASE.half()),
    "brain": BASE.bfloat16(),
    "count": torch.tensor(7, dtype=torch.int32),
    "empty": torch.zeros(0, 3),
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("MESHGEN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mine").mkdir()
    return tmp_path / "mine" / NET.path


def read(file):
    return Weights(file.parent).tensors(NET)


def twins(file):
    return [path for path in (file.parents[1] / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("wrapper", [None, "state_dict", "params_ema"])
@pytest.mark.parametrize("zipped", [True, False])
def test_every_tensor_survives_conversion(file, wrapper, zipped):
    torch.save({wrapper: TENSORS, "epoch": 3} if wrapper else TENSORS, file, _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(read(file), TENSORS, rtol=0, atol=0)


@pytest.mark.parametrize("protocol", [2, 4])
def test_objects_of_absent_classes_are_skipped(file, monkeypatch, protocol):
    trainer = types.ModuleType("trainer")
    for name, base in {"Config": dict, "Callbacks": list, "Node": object}.items():
        setattr(trainer, name, type(name, (base,), {"__module__": "trainer"}))
    node = trainer.Node()
    node.parent, node.cache = node, collections.defaultdict(list, a=[1])
    clutter = [trainer.Config(rate=1, node=node), trainer.Callbacks([1, 2]), {trainer.Node: {1}}, np.ones(2), Path("a")]
    network = torch.nn.Linear(2, 3)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "trainer", trainer)
        torch.save({"hyper_parameters": clutter, "state_dict": network.state_dict()}, file, pickle_protocol=protocol)
    torch.testing.assert_close(read(file), dict(network.state_dict()))


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_pickle_does_not_run(file, tmp_path, zipped):
    marker = tmp_path / "marker"

    class Payload:
        def __reduce__(self):
            return Path.touch, (marker,)

    torch.save({"state_dict": {"a": BASE}, "extra": Payload()}, file, _use_new_zipfile_serialization=zipped)
    if zipped:
        assert list(read(file)) == ["a"]
    else:
        with pytest.raises(MeshgenError, match="not a weights file"):
            read(file)
    assert not marker.exists()
    torch.load(file, weights_only=False)
    assert marker.exists()  # the payload was live


def test_conversion_happens_once_and_follows_the_source(file, monkeypatch):
    torch.save({"a": BASE}, file)
    read(file)
    with monkeypatch.context() as patch:
        patch.setattr(conversion, "read_pickle", lambda path: pytest.fail("read the pickle again"))
        assert read(file)["a"].equal(BASE)
    torch.save({"a": BASE + 1}, file)
    os.utime(file, (1, 1))
    assert read(file)["a"].equal(BASE + 1)
    assert [path.name for path in twins(file)] == ["net.safetensors"]
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("spoil", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"<html>"])
def test_a_damaged_pickle_is_named(file, spoil):
    torch.save(TENSORS, file)
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(MeshgenError, match=r"net.pth is cut short.*replace it with a whole copy of heheyas/MeshGen"):
        Weights(file.parent).fetch([NET])
    assert twins(file) == []


def test_a_full_disk_leaves_nothing(file, monkeypatch):
    def fill(tensors, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    torch.save(TENSORS, file)
    monkeypatch.setattr(conversion, "_write", fill)
    with pytest.raises(MeshgenError, match=r"No space left.*MESHGEN_CACHE"):
        read(file)
    assert twins(file) == []


def test_a_damaged_twin_is_blamed_rather_than_its_source(file):
    torch.save(TENSORS, file)
    Weights(file.parent).fetch([NET])
    twins(file)[0].write_bytes(b"")
    with pytest.raises(MeshgenError, match=r"net.safetensors is damaged; delete it"):
        read(file)
