"""Where a need's files are on this machine: a user's folder, the package or the hub's cache. Makes no request."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from schemas.errors import MeshgenError
from stages.networks.catalogue import Checkpoint, Component, Need, title

PACKAGE = Path(__file__).parent / "weights"
PICKLES = (".pth", ".pt", ".ckpt", ".bin")
COMMON_STEMS = ("model", "model_index", "config")  # outside its repository's folder, such a file could be anyone's

# The sets of files that make a component whole, best first. The last of each is its weights or its vocabulary.
MODEL_LAYOUTS = (
    ("config.json", "model.safetensors"),
    ("config.json", "diffusion_pytorch_model.safetensors"),
    ("config.json", "pytorch_model.bin"),
    ("config.json", "diffusion_pytorch_model.bin"),
)
TOKENIZER_LAYOUTS = (("merges.txt", "vocab.json"), ("tokenizer.json",))

HASHED_WHOLE = 100_000_000  # bytes
SAMPLES, SAMPLE_SIZE, END_SIZE = 1024, 1 << 12, 1 << 20


class Source(NamedTuple):
    origin: Literal["folder", "package", "hub"]
    path: Path


def find(need: Need, folder: Path | None) -> Source | None:
    if folder is not None and (path := _in_folder(need, folder)):
        return Source("folder", path)
    if need.repository is None:
        return Source("package", PACKAGE / need.path)
    from huggingface_hub import try_to_load_from_cache

    name, revision = need.repository.name, need.repository.revision
    if isinstance(need, Checkpoint):
        cached = try_to_load_from_cache(name, need.path, revision=revision)
        return Source("hub", Path(cached)) if isinstance(cached, str) else None
    for *_, main in layouts(need):
        cached = try_to_load_from_cache(name, str(PurePosixPath(need.path, main)), revision=revision)
        if isinstance(cached, str) and main_file(need, Path(cached).parent):
            return Source("hub", Path(cached).parent)
    return None


def check_folder(folder: Path | None, known: Iterable[Need] = ()) -> None:
    """A mistyped folder must not turn into a download of everything."""
    if folder is None:
        return
    if not folder.is_dir():
        raise MeshgenError(f"--weights {folder} is not a folder; name the folder that holds the weights")
    needs = list(known)
    if needs and not any(_in_folder(need, folder) for need in needs):
        raise MeshgenError(
            f"--weights {folder} holds none of this profile's files, such as {title(needs[0])}; "
            "check --profile, and see `meshgen models` for the list"
        )


def is_tokenizer(component: Component) -> bool:
    return component.path.startswith("tokenizer")


def layouts(component: Component) -> tuple[tuple[str, ...], ...]:
    return TOKENIZER_LAYOUTS if is_tokenizer(component) else MODEL_LAYOUTS


def main_file(need: Need, path: Path) -> Path | None:
    """The file itself, or a component's weights or vocabulary. None if the need is not whole at `path`."""
    if isinstance(need, Checkpoint):
        return path if path.is_file() else None
    whole = (names for names in layouts(need) if all((path / name).is_file() for name in names))
    return next((path / names[-1] for names in whole), None)


def digest(path: Path) -> str:
    """A large file is only sampled: evenly, and at its end, where a pickle lists a checksum for every tensor."""
    status = path.stat()
    return _digest(path.resolve(), status.st_size, status.st_mtime_ns)


@cache
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        if size <= HASHED_WHOLE:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        sampled = hashlib.sha256(str(size).encode())
        for index in range(SAMPLES):
            file.seek(index * size // SAMPLES)
            sampled.update(file.read(SAMPLE_SIZE))
        file.seek(max(0, size - END_SIZE))
        sampled.update(file.read())
    return f"sampled-sha256:{sampled.hexdigest()}"


def _in_folder(need: Need, folder: Path) -> Path | None:
    """At FOLDER/owner/name/path, FOLDER/name/path or, if its name says what it is, in FOLDER itself."""
    path = PurePosixPath(need.path)
    places = []
    if need.repository is not None:
        name = need.repository.name.rpartition("/")[2]
        places += [folder / need.repository.name / path, folder / name / path]
        if folder.resolve().name == name:
            places.append(folder / path)
    if isinstance(need, Component):
        return next((place for place in places if place.is_dir()), None)
    if path.stem not in COMMON_STEMS:
        places += [folder / path, folder / path.name]
    return next((place for place in places if place.is_file()), None)
