"""Reading the tensors of a `torch.save` file without running any of it.

`torch.load(weights_only=True)` refuses a training checkpoint for the objects beside its tensors, and without that
flag it hands some archives to TorchScript. So the pickle is read here, where no name in it is ever imported.
"""

import io
import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

WRAPPERS = ("state_dict", "params_ema", "params")  # Lightning's key, and those of Real-ESRGAN's trainer
STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


@dataclass(frozen=True)
class Stored:
    """A tensor that is still on disk."""

    file: Path
    start: int  # of its storage in the file, in bytes
    length: int  # of its storage, in bytes
    dtype: torch.dtype
    offset: int  # in its storage, in elements
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    def mapped(self) -> Tensor:
        """Each tensor has a map of its own, so that its pages are released with it."""
        if 0 in self.shape:
            return torch.empty(self.shape, dtype=self.dtype)
        storage = torch.from_numpy(np.memmap(self.file, np.uint8, "c", self.start, (self.length,)))
        return storage.view(self.dtype).as_strided(self.shape, self.stride, self.offset)


def read_pickle(path: Path) -> dict[str, Stored | Tensor]:
    """The tensors of a flat mapping, or of one under a key in WRAPPERS. A damaged file can raise anything."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content = _Reader(path, archive).load()
    else:  # the format before PyTorch 1.6, which cannot be mapped
        content = torch.load(path, "cpu", weights_only=True)
    content = next((content[key] for key in WRAPPERS if isinstance(content.get(key), dict)), content)
    tensors = {str(name): value for name, value in content.items() if isinstance(value, Stored | Tensor)}
    if not tensors:
        raise ValueError("no tensors")
    return tensors


class _Inert:
    """Stands in for any class, function or object, and ignores whatever the pickle does to it."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert()

    def _ignore(self, *arguments: Any) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = _ignore


class _Reader(pickle.Unpickler):
    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive = path, archive
        self._root = archive.namelist()[0].partition("/")[0]
        if f"{self._root}/byteorder" in archive.namelist() and archive.read(f"{self._root}/byteorder") != b"little":
            raise ValueError("big-endian")
        super().__init__(io.BytesIO(archive.read(f"{self._root}/data.pkl")), encoding="utf-8")

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, shape, stride, *_: Stored(
                    self._path, storage[0], storage[1], storage[2], offset, shape, stride
                )
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch", _ if name in STORAGES:
                return STORAGES[name]
        return type("Inert", (_Inert,), {})  # a class of its own, since a pickle can set attributes on it

    def persistent_load(self, reference: Any) -> tuple[int, int, torch.dtype]:
        """Where a storage's bytes start in the file, how many they are, and their type."""
        _, dtype, key, *_ = reference
        member = self._archive.getinfo(f"{self._root}/data/{key}")
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("compressed")
        with self._path.open("rb") as file:
            file.seek(member.header_offset)
            name_length, extra_length = struct.unpack("<26xHH", file.read(30))  # a ZIP member's local header
            return file.tell() + name_length + extra_length, member.file_size, dtype
