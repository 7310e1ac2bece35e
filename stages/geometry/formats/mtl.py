"""Reading the materials of an OBJ. Constant colours are taken as linear, as Blender takes them."""

import re
from pathlib import Path

import cv2
import numpy as np

from schemas.maps import decode_map, find_companion, read_companion
from schemas.mesh import Material
from stages.geometry.formats.text import decode, split_keyword

_MAP_OPTIONS = re.compile(r"^(?:-(?:o|s|t|mm)(?:\s+[-+.\de]+){1,3}\s+|-[a-z]+\s+\S+\s+)*")


class Library:
    """The MTL files that an OBJ names. Many OBJs travel without theirs, so a missing one is no fault."""

    def __init__(self, obj: Path, names: list[str]) -> None:
        self._definitions: dict[str, tuple[Path, dict[str, str]]] = {}
        self._materials: dict[str, Material] = {}
        self._images: dict[tuple[Path, str], np.ndarray] = {}
        for line in names:  # one name with spaces in it, or several names
            whole = find_companion(obj.parent, line.strip(' "'))
            for file in [whole] if whole else [find_companion(obj.parent, name) for name in line.split()]:
                if file is not None:
                    self._parse(file)

    def material(self, name: str) -> Material | None:
        if not name and len(self._definitions) == 1:  # some scanners leave out usemtl
            name = next(iter(self._definitions))
        if name in self._definitions and name not in self._materials:
            self._materials[name] = self._build(*self._definitions[name])
        return self._materials.get(name)

    def _parse(self, file: Path) -> None:
        settings: dict[str, str] = {}
        for line in decode(file.read_bytes()).split("\n"):
            keyword, rest = split_keyword(line)
            if keyword == "newmtl":
                settings = {}
                self._definitions[rest] = file.parent, settings
            elif rest:
                settings[keyword] = rest

    def _build(self, folder: Path, settings: dict[str, str]) -> Material:
        def image(keyword: str) -> np.ndarray | None:
            if keyword not in settings:
                return None
            name = _MAP_OPTIONS.sub("", settings[keyword]).strip('"')
            if (folder, name) not in self._images:
                self._images[folder, name] = decode_map(read_companion(folder, name), name)
            return self._images[folder, name]

        def numbers(keyword: str, default: float) -> tuple[float, float, float]:
            """A map replaces its constant, and one number stands for three."""
            words = re.findall(r"[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?", settings.get(keyword, "").replace(",", "."))
            values = [1.0] if f"map_{keyword}" in settings else [float(word) for word in words] or [default]
            first, second, third = (values * 3)[:3]
            return first, second, third

        base_color, opacity, emissive, normal = image("map_kd"), image("map_d"), image("map_ke"), image("norm")
        if base_color is not None and opacity is not None:
            mask = opacity[..., 3 if opacity.shape[2] == 4 else 0]
            base_color = np.dstack([base_color[..., :3], _resized(mask, base_color)])
        alpha = numbers("d", 1)[0]
        shininess = min(max(numbers("ns", 90)[0], 0), 1000)
        return Material(
            base_color=base_color,
            metallic_roughness=_packed(image("map_pr"), image("map_pm")),
            base_color_factor=(*numbers("kd", Material.base_color_factor[0]), alpha),
            metallic_factor=numbers("pm", 0)[0],
            roughness_factor=numbers("pr", 1 - (shininess / 1000) ** 0.5)[0],  # Blender's curve
            normal=None if normal is None else normal[..., :3],
            emissive=None if emissive is None else emissive[..., :3],
            emissive_factor=numbers("ke", 0),
            alpha_mode="BLEND" if alpha < 1 or opacity is not None else "OPAQUE",
        )


def _packed(roughness: np.ndarray | None, metallic: np.ndarray | None) -> np.ndarray | None:
    maps = {channel: pixels for channel, pixels in [(1, roughness), (2, metallic)] if pixels is not None}
    if not maps:
        return None
    packed = np.full((*max(pixels.shape[:2] for pixels in maps.values()), 3), 255, np.uint8)
    for channel, pixels in maps.items():
        packed[..., channel] = _resized(pixels[..., 0], packed)
    return packed


def _resized(grey: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(grey, (like.shape[1], like.shape[0]))
