"""Choosing the torch device."""

import torch

from schemas.errors import MeshgenError


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU. `name` is otherwise `cpu`, `mps`, `cuda` or `cuda:N`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind != "cpu" and int(index or 0) >= getattr(torch, kind).device_count():
        raise MeshgenError(f"this machine has no {name} device that PyTorch can use; try --device cpu")
    return torch.device(name)


def chunk_size(device: torch.device) -> int:
    """How many points to work on at once. It bounds memory; a CPU is also quicker near its cache."""
    return 1 << 17 if device.type == "cpu" else 1 << 21


def half_precision(device: torch.device) -> torch.dtype:
    """What large networks run in: float16 on a GPU, and float32 on a CPU, where halves are slower."""
    return torch.float32 if device.type == "cpu" else torch.float16
