"""What a network needs from disk, as data. Cheap to import."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Repository:
    """On the Hugging Face hub."""

    name: str
    licence: str
    commercial: bool  # whether the licence is known to allow commercial use
    revision: str | None = None


@dataclass(frozen=True)
class Checkpoint:
    """One file of a repository or, without one, of the package."""

    path: str
    size: int  # bytes, roughly
    repository: Repository | None = None
    landmark: str | None = None  # a tensor that tells it from the repository's other files, checked before any work


@dataclass(frozen=True)
class Component:
    """A subfolder of a diffusers repository, which `from_pretrained` reads."""

    path: str
    size: int
    repository: Repository


Need = Checkpoint | Component

RELEASE = Repository("heheyas/MeshGen", "not stated", commercial=False)


def title(need: Need) -> str:
    return f"{need.repository.name}/{need.path}".rstrip("/") if need.repository else need.path


def in_units(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
