"""The reference image that the Zero123++ models see: the subject, stretched over the mesh's front silhouette."""

import numpy as np
from PIL import Image


def reference_image(picture: np.ndarray, silhouette: np.ndarray) -> np.ndarray:
    """[S, S, 3] uint8 on white, from an [H, W, 4] uint8 cut-out and an [S, S] bool silhouette. Really S = 512."""
    subject = picture[_box(picture[..., 3] > 0)].astype(np.float32) / 255
    colour, alpha = subject[..., :3], subject[..., 3:]
    on_white = ((colour * alpha + (1 - alpha)) * 255).astype(np.uint8)
    reference = np.full((*silhouette.shape, 3), 255, np.uint8)
    target = reference[_box(silhouette)]
    target[:] = resized(on_white, *target.shape[:2])
    return reference


def resized(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pillow's bicubic resampling of an [H, W, 3] uint8 image, which is what the networks were trained on."""
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


def _box(mask: np.ndarray) -> tuple[slice, slice]:
    """As in the release, it leaves out the last row and column. It is never empty: an empty mask gives the frame."""
    if not mask.any():
        return slice(None), slice(None)
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return slice(rows[0], max(rows[-1], rows[0] + 1)), slice(columns[0], max(columns[-1], columns[0] + 1))
