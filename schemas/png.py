"""PNG encoding, for artifacts and exported maps."""

import cv2
import numpy as np


def encode_png(pixels: np.ndarray, level: int = 1) -> bytes:
    """[H, W] grey or [H, W, 3 or 4] RGB(A), uint8 or uint16. `level` is zlib's: 1 is quick and 9 is small."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    settings = [cv2.IMWRITE_PNG_COMPRESSION, level, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]
    return bytes(cv2.imencode(".png", pixels, settings)[1])
