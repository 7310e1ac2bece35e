"""First guesses at a picture's camera: small silhouettes from all round, each stretched to fill its bounding box."""

import math
from itertools import product

import cv2
import numpy as np

from schemas.camera import Camera
from stages.geometry.camera_pose import AZIMUTH, ELEVATION, PERSPECTIVE, USUAL, ZOOM, Lens, X, Y
from stages.geometry.cameras import axes
from stages.geometry.outline import Surface, coverage

SIZE = 28  # pixels along each side of a silhouette
AZIMUTHS = range(-165, 181, 15)
ELEVATIONS = (-75, -50, -30, -13, 0, 7, 15, 26, 40, 57, 78)
OVERHANGS = (0, 0.12, 0.3, 0.6, 1.0)  # how far a subject may go on beyond the frame, over its size within it


def search(surface: Surface, alpha: np.ndarray, box: np.ndarray, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """[B, 9] poses that put the mesh on the subject, which fills `box` of [H, W] `alpha`, and their [B] mismatches."""
    known = lens.known
    azimuths = AZIMUTHS if known.azimuth is None else [known.azimuth]
    elevations = ELEVATIONS if known.elevation is None else [known.elevation]
    poses = np.array([[*angles, known.roll or 0, *USUAL[PERSPECTIVE:]] for angles in product(azimuths, elevations)])
    if known.fov is not None:
        extent = 2 * (box[2:] - box[:2]).max() / len(alpha)
        poses[:, PERSPECTIVE] = min(extent * math.tan(math.radians(known.fov) / 2), 0.8)
    turns = np.stack([axes(Camera(pose[AZIMUTH], pose[ELEVATION], 1, 1, roll=known.roll or 0)) for pose in poses])
    local = turns @ surface.vertices.T
    flat = local[:, :2] / (1 - poses[0, PERSPECTIVE] * local[:, 2:])
    centres, sizes = (flat.max(2) + flat.min(2)) / 2, np.ptp(flat, axis=2) + 1e-4
    screen = (2 * (flat - centres[..., None]) / sizes[..., None]).transpose(0, 2, 1)
    views = surface.masks(screen, (SIZE, SIZE)).reshape(len(poses), -1).astype(np.float32)

    wholes, targets, visible = _subjects(alpha, box)
    whole_sizes = 2 * (wholes[:, 2:] - wholes[:, :2]) / len(alpha)
    shared = views @ targets.T
    overlap = shared / (views @ visible.T + targets.sum(1) - shared + 1e-6)
    stretch = np.log(sizes[:, :1] / sizes[:, 1:] * whole_sizes[:, 1] / whole_sizes[:, 0])
    # Stretching hides proportions, so they are compared apart. Of equal fits, the one with least cut off wins.
    mismatch = 1 - overlap + 0.3 * np.abs(stretch) + 0.05 * (1 - visible.mean(1))
    chosen = mismatch.argmin(1)

    scales = np.linalg.norm(whole_sizes[chosen], axis=1) / np.linalg.norm(sizes, axis=1)
    middles = (wholes[chosen, :2] + wholes[chosen, 2:] - alpha.shape[::-1]) / len(alpha) * (1, -1)
    poses[:, [ZOOM, X, Y]] = np.c_[np.log(scales), middles - centres * scales[:, None]]
    return np.stack([lens.constrain(pose) for pose in poses]), mismatch.min(1)


def _subjects(alpha: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[K, 4] boxes that the whole subject may fill, and for each its [K, SIZE²] coverage and what the frame shows."""
    cut = box == (0, 0, *alpha.shape[::-1])
    overhangs = np.array(list(product(*(OVERHANGS if side else [0] for side in cut))))
    targets, visible = np.zeros((2, len(overhangs), SIZE, SIZE), np.float32)
    crop = coverage(alpha, box, (4 * SIZE, 4 * SIZE))
    for index, overhang in enumerate(overhangs):
        cells = SIZE / (1 + overhang[:2] + overhang[2:])
        left, top, right, bottom = np.r_[overhang[:2] * cells, (1 + overhang[:2]) * cells].round().astype(int).tolist()
        part = np.s_[index, top:bottom, left:right]
        targets[part], visible[part] = cv2.resize(crop, (right - left, bottom - top), interpolation=cv2.INTER_AREA), 1
    wholes = box + overhangs * (-1, -1, 1, 1) * np.tile(box[2:] - box[:2], 2)
    return wholes, targets.reshape(len(wholes), -1), visible.reshape(len(wholes), -1)
