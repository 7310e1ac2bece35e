"""Finding weights, in the package, a folder or on the hub, and loading them into modules."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from schemas.errors import MeshgenError
from stages.networks.catalogue import Checkpoint, Component, Need
from stages.progress import step

Module = TypeVar("Module", bound=nn.Module)
Select = Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]]


def under(prefix: str) -> Select:
    """Selects the tensors whose names start with `prefix`, and drops it."""
    return lambda tensors: {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}


@dataclass(frozen=True)
class Weights:
    """Where weights come from: the user's `folder` if it has them, else the package or the hub."""

    folder: Path | None = None

    def locate(self, need: Need) -> Path:
        """Downloads a hub file on first use. After that it makes no request."""
        if need.repository is None:
            return Path(__file__).parent / "weights" / need.path
        name, revision = need.repository.name, need.repository.revision
        if self.folder:
            return self.folder / name / need.path
        import huggingface_hub as hub

        cached = hub.try_to_load_from_cache(name, need.path, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        try:
            with step(f"Downloading {name}, once"):
                return Path(hub.hf_hub_download(name, need.path, revision=revision))
        except Exception as error:  # the hub passes on its HTTP client's errors, which share no base with its own
            raise MeshgenError(
                f"cannot download {name} from huggingface.co ({type(error).__name__}); "
                "the first run needs a connection and room in the Hugging Face cache"
            ) from error

    @cache  # noqa: B019
    def identity(self, need: Need) -> str:
        """Names the exact weights, for an artifact's attributes."""
        if need.repository is not None:
            return f"{need.repository.name}@{need.repository.revision}"
        with self.locate(need).open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"

    def tensors(self, checkpoint: Checkpoint) -> Mapping[str, Tensor]:
        """All of a file's tensors, memory-mapped."""
        path = self.locate(checkpoint)
        if path.suffix == ".pth":
            content = torch.load(path, weights_only=True, mmap=True)
            return dict(content.get("state_dict", content))
        try:
            return load_file(path)
        except (OSError, SafetensorError) as error:
            remedy = "delete it and run again" if checkpoint.repository else "reinstall meshgen"
            raise MeshgenError(f"the weights in {path} are missing or damaged; {remedy}") from error

    def load(
        self,
        build: Callable[[], Module],
        checkpoint: Checkpoint,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        select: Select = dict,
    ) -> Module:
        """Builds the module without allocating it, then gives it exactly the tensors that `select` names for it."""
        with torch.device("meta"):
            module = build()
        tensors = select(self.tensors(checkpoint))
        module.load_state_dict({name: tensor.to(device, dtype) for name, tensor in tensors.items()}, assign=True)
        return module.eval().requires_grad_(False)

    def pretrained(self, kind: Any, component: Component, device: torch.device, dtype: torch.dtype) -> Any:
        """A diffusers or transformers model, from its own configuration and tensors."""
        return kind.from_pretrained(self.locate(component)).to(device, dtype).eval().requires_grad_(False)

    def tokenizer(self, kind: Any, component: Component) -> Any:
        return kind.from_pretrained(self.locate(component))

    def json(self, checkpoint: Checkpoint) -> Any:
        import json

        return json.loads(self.locate(checkpoint).read_bytes())
