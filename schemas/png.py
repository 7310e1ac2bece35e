"""The PNGs in artifacts and exported meshes."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from schemas.errors import MeshgenError


def encode_png(pixels: np.ndarray, level: int = 1) -> bytes:
    """[H, W] grey or [H, W, 3 or 4] RGB(A), uint8 or uint16. `level` is zlib's: 1 is quick and 9 is small."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    settings = [cv2.IMWRITE_PNG_COMPRESSION, level, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]
    return bytes(cv2.imencode(".png", pixels, settings)[1])


def decode_png(path: Path, mode: str, size: tuple[int, int]) -> np.ndarray:
    """Reads a picture of `size` (width, height) in Pillow's `mode`, whichever mode a paint program saved it in."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            if image.size != size:
                raise MeshgenError(f"{path.name} must stay {size[0]}x{size[1]}, but is {image.width}x{image.height}")
            if image.mode == mode:
                return np.array(image)
            narrow = Image.fromarray((np.array(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image
            if mode == "I;16":
                return np.array(narrow.convert("L"), np.uint16) * 257
            return np.array(narrow.convert("RGBA").convert(mode))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise MeshgenError(f"{path.name} is {'not a whole PNG' if path.exists() else 'missing'}") from error
