"""Continuing a picture or a map past the pixels that are known."""

import cv2
import numpy as np


def pad_outwards(pixels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Gives each of [H, W, C] `pixels` the value of the nearest that is `known` [H, W]. One at least must be."""
    _, labels = cv2.distanceTransformWithLabels((~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    sources = np.zeros(labels.max() + 1, np.int64)
    sources[labels[known]] = np.flatnonzero(known)
    return pixels.reshape(-1, pixels.shape[2]).take(sources[labels], 0)
