"""Finding weights, in the package or on the hub, and loading them into modules."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from schemas.errors import MeshgenError
from stages.progress import step

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Checkpoint:
    """A safetensors file: in `repository` on the Hugging Face hub, or without one, in the package."""

    file: str
    repository: str | None = None
    revision: str | None = None
    unused: tuple[str, ...] = ()  # prefixes of tensors that the module does not have
    renames: Mapping[str, str] = field(default_factory=dict, hash=False)  # parts of the file's names -> the module's


def locate(checkpoint: Checkpoint) -> Path:
    """Downloads a hub file on first use. After that it makes no request."""
    if checkpoint.repository is None:
        return Path(__file__).parent / "weights" / checkpoint.file
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(checkpoint.repository, checkpoint.file, revision=checkpoint.revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        with step(f"Downloading {checkpoint.repository}, once"):
            return Path(hub.hf_hub_download(checkpoint.repository, checkpoint.file, revision=checkpoint.revision))
    except Exception as error:  # the hub passes on its HTTP client's errors, which share no base with its own
        raise MeshgenError(
            f"cannot download {checkpoint.repository} from huggingface.co ({type(error).__name__}); "
            "the first run needs a connection and room in the Hugging Face cache"
        ) from error


@cache
def identity(checkpoint: Checkpoint) -> str:
    """Names the exact weights, for an artifact's attributes."""
    if checkpoint.repository is not None:
        return f"{checkpoint.repository}@{checkpoint.revision}"
    with locate(checkpoint).open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def load(build: Callable[[], Module], checkpoint: Checkpoint, device: torch.device) -> Module:
    """Builds the module without allocating it, then gives it the checkpoint's tensors, strictly, in float32."""
    with torch.device("meta"):
        module = build()
    path = locate(checkpoint)
    try:
        tensors = {
            _rename(name, checkpoint): tensor.to(device).float()
            for name, tensor in load_file(path).items()
            if not name.startswith(checkpoint.unused)
        }
    except (OSError, SafetensorError) as error:
        remedy = "delete it and run again" if checkpoint.repository else "reinstall meshgen"
        raise MeshgenError(f"the weights in {path} are missing or damaged; {remedy}") from error
    module.load_state_dict(tensors, assign=True)
    return module.eval().requires_grad_(False)


def _rename(name: str, checkpoint: Checkpoint) -> str:
    for old, new in checkpoint.renames.items():
        name = name.replace(old, new)
    return name
