"""Texture maps as mesh files refer to them: finding and decoding them, their origin, and sRGB in NumPy."""

import io
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from schemas.mesh_checks import BadMesh


def find_companion(folder: Path, name: str) -> Path | None:
    """The file that a mesh in `folder` names. Exporters leave backslashes, any case, and their own disk's paths."""
    written = PureWindowsPath(name)
    if not written.anchor and folder.joinpath(*written.parts).is_file():
        return folder.joinpath(*written.parts)
    places = [folder] if written.anchor else [folder.joinpath(*written.parent.parts), folder]
    files = (file for place in places for file in sorted(place.glob("*")))
    return next((file for file in files if file.name.lower() == written.name.lower() and file.is_file()), None)


def read_companion(folder: Path, name: str) -> bytes:
    file = find_companion(folder, name)
    if file is None:
        raise BadMesh(f"it needs the file {name}, which is not beside it")
    return file.read_bytes()


def decode_map(content: bytes, name: str) -> np.ndarray:
    """[H, W, 3] uint8, or [H, W, 4] if the image has transparency."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.mode.startswith("I;16"):  # Pillow would clip it
                return np.dstack([(np.array(image) >> 8).astype(np.uint8)] * 3)
            return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadMesh(f"its texture {name} cannot be decoded; save it as PNG or JPEG") from error


def flip_v(uv: np.ndarray) -> np.ndarray:
    """Moves the origin of [N, 2] UVs between the top left (glTF) and the bottom left (other formats). float64."""
    return uv * [1.0, -1.0] + [0.0, 1.0]


def to_linear(srgb: np.ndarray) -> np.ndarray:
    srgb = np.clip(srgb, 0, 1)
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).astype(np.float32)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_bytes(values: np.ndarray) -> np.ndarray:
    """[0, 1] -> uint8."""
    return np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)
