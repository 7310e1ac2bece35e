"""Meshes and their materials, in glTF's conventions (docs/conventions.md)."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # [V, 3] float32
    faces: np.ndarray  # [F, 3] int32, anticlockwise from outside
    uv: np.ndarray | None = None  # [V, 2] float32, origin at the map's top left
    normals: np.ndarray | None = None  # [V, 3] float32, unit length


@dataclass(frozen=True, eq=False)
class Material:
    """glTF's metallic-roughness material. Each factor multiplies its map. The default is matte light grey."""

    base_color: np.ndarray | None = None  # [H, W, 3 or 4] uint8, sRGB
    metallic_roughness: np.ndarray | None = None  # [H, W, 3] uint8, linear: roughness in G, metallic in B
    base_color_factor: tuple[float, float, float, float] = (0.6, 0.6, 0.6, 1.0)  # linear
    metallic_factor: float = 0.0
    roughness_factor: float = 0.7
    double_sided: bool = False


@dataclass(frozen=True, eq=False)
class Part:
    """One mesh with one material, placed in the scene's frame."""

    mesh: Mesh
    material: Material = field(default_factory=Material)
    colors: np.ndarray | None = None  # [V, 3] float32, linear; multiplies the base colour
    name: str = "mesh"
