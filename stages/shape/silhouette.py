"""Holding a shape in the picture's frame to the picture's silhouette. Distances are in cells."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

SLOPE = 3.0  # logits a cell, about what the decoder gives at a surface
SLACK = 0.4  # how far the shape may stand out of the silhouette
THINNEST = 0.9  # radius to which a finer part is thickened, so that the grid can hold it
THICKEST = 2.0  # half the depth of a part that is grown back
GAP = 1.2  # silhouette further than this from the shape is a lost part


def match_silhouette(field: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Carves away what lies outside the silhouette, and grows back thin parts that the model lost.

    `field` is [X, Y, Z] logits, and `alpha` the same square as a picture, at a multiple of that resolution.
    """
    inside = _signed_distance(alpha >= min(0.5, alpha.max() / 2), len(field))
    carved = np.minimum(_without_cracks(field), SLOPE * (inside + SLACK)[..., None])
    lost = (inside > 0) & (ndimage.distance_transform_edt(carved.max(2) <= 0) > GAP)
    if not lost.any():
        return carved
    outline = np.minimum(np.minimum(inside, THICKEST), 2 * GAP + 1 - ndimage.distance_transform_edt(~lost))
    off_centre = np.arange(field.shape[2]) - _likeliest_depth(field)[..., None]
    grown = outline[..., None] - off_centre**2 / THICKEST
    return np.maximum(carved, SLOPE * grown.astype(np.float32))


def _without_cracks(field: np.ndarray) -> np.ndarray:
    """A morphological closing by one cell. The carving reopens the gaps that the picture shows."""
    for pick in (np.maximum, np.minimum):
        for axis in range(3):
            before, field = field.swapaxes(0, axis), field.copy()
            after = field.swapaxes(0, axis)
            pick(after[1:], before[:-1], out=after[1:])
            pick(after[:-1], before[1:], out=after[:-1])
    return field


def _signed_distance(mask: np.ndarray, cells: int) -> np.ndarray:
    """[X, Y], positive inside."""
    scale = len(mask) / cells

    def distance_to(pixels: np.ndarray) -> np.ndarray:
        return np.asarray(cv2.distanceTransform((~pixels).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) / scale)

    depth = distance_to(~mask)
    thin = mask & (distance_to(depth > THINNEST) > 1.5 * THINNEST)
    signed = np.maximum(depth - distance_to(mask), THINNEST - distance_to(skeletonize(thin)))
    return np.asarray(cv2.resize(signed, (cells, cells), interpolation=cv2.INTER_LINEAR)[::-1].T)


def _likeliest_depth(field: np.ndarray) -> np.ndarray:
    """[X, Y]: the depth at which the columns nearby come closest to holding something."""
    likelihood = cv2.GaussianBlur(np.exp(field.clip(-40, 0) / 4), (0, 0), 1.5)
    return np.asarray(ndimage.median_filter(ndimage.uniform_filter1d(likelihood, 3).argmax(2), 5))
