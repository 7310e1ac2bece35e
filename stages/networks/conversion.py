"""Converting a pickle to safetensors once, in a cache: MESHGEN_CACHE, or beside the hub's."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from huggingface_hub import constants
from torch import Tensor

from schemas.atomic import staged
from schemas.errors import MeshgenError
from stages.networks.pickles import Stored, read_pickle
from stages.networks.sources import digest
from stages.progress import step

TYPE_NAMES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


def converted(source: Path) -> Path:
    """The safetensors twin of `source`, alone in a folder. It replaces the twin of what that path held before."""
    cache = Path(os.environ.get("MESHGEN_CACHE") or Path(constants.HF_ASSETS_CACHE, "meshgen"))
    versions = cache / f"{source.stem}-{_short_hash(os.fsencode(source.resolve()))}"
    version = versions / _short_hash(f"{source.stat().st_mtime_ns} {digest(source)}".encode())
    target = version / ("model.safetensors" if source.stem == "pytorch_model" else f"{source.stem}.safetensors")
    if not target.is_file():
        tensors = read_pickle(source)
        for stale in set(versions.glob("*")) - {version}:
            shutil.rmtree(stale, ignore_errors=True)
        try:
            with step(f"Converting {source.name} to safetensors, once"), staged(target) as draft:
                _write(tensors, draft)
        except MeshgenError as error:
            raise MeshgenError(f"{error}; make room, or set MESHGEN_CACHE to another folder") from error
    return target


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _write(tensors: Mapping[str, Stored | Tensor], path: Path) -> None:
    """One tensor at a time. The library's writer wants them all at once, contiguous and sharing no memory."""
    names = sorted(tensors, key=lambda name: -tensors[name].dtype.itemsize)  # the widest first keeps all aligned
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name in names:
        shape, dtype = tensors[name].shape, tensors[name].dtype
        start, end = end, end + math.prod(shape) * dtype.itemsize
        header[name] = {"dtype": TYPE_NAMES[dtype], "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            entry = tensors[name]
            tensor = entry.mapped() if isinstance(entry, Stored) else entry.detach()
            packed = tensor.contiguous().as_strided((tensor.numel(),), (1,))
            file.write(packed.view(torch.uint8).numpy().data)
