"""Finds a picture's camera by fitting a mesh's silhouette to the picture's."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from torch import Tensor

from schemas.camera import Camera
from schemas.errors import MeshgenError
from schemas.options import CameraOptions
from stages.geometry.camera_pose import (
    AIM_X,
    AIM_Y,
    AZIMUTH,
    ELEVATION,
    PERSPECTIVE,
    ROLL,
    ZOOM,
    Candidate,
    Lens,
    Window,
    X,
    Y,
    refine,
)
from stages.geometry.camera_search import search
from stages.geometry.outline import Surface

SEARCH_FACES = 1000
GUESSES = 10


@dataclass(frozen=True)
class Level:
    size: int  # the subject's longest side, in pixels
    faces: int | None
    steps: int
    survivors: int  # besides the conventional candidate


LEVELS = (Level(72, 2500, 6, 4), Level(200, 10_000, 5, 2), Level(512, None, 4, 1))


@dataclass(frozen=True)
class CameraFit:
    camera: Camera
    overlap: float  # intersection over union of the two silhouettes, within the frame


def fit_camera(vertices: Tensor, faces: Tensor, picture: np.ndarray, known: CameraOptions) -> CameraFit:
    """The camera that shows the mesh where [H, W, 4] uint8 RGBA `picture` shows its subject."""
    points, triangles = vertices.detach().cpu().numpy().astype(np.float64), faces.cpu().numpy()
    alpha = np.ascontiguousarray(picture[..., 3])
    box = _subject_box(alpha)
    side = int((box[2:] - box[:2]).max())
    surroundings = np.clip(box + np.array([-1, -1, 1, 1]) * (side // 8 + 2), 0, alpha.shape[::-1] * 2)
    lens = Lens(alpha.shape[1] / alpha.shape[0], float(np.linalg.norm(points, axis=1).max()), known)

    candidates = _guesses(*search(Surface(points, triangles, SEARCH_FACES), alpha, box, lens), lens)
    for level in LEVELS:
        surface = Surface(points, triangles, level.faces)
        window = Window(alpha, surroundings, min(level.size, max(side, LEVELS[0].size)) / side)
        candidates = [refine(candidate, surface, window, lens, level.steps) for candidate in candidates]
        candidates = _survivors(candidates, level.survivors)
    best = candidates[0]
    aimed = refine(replace(best, free=(*best.free, AIM_X, AIM_Y)), surface, window, lens, 4)
    best = min(best, aimed, key=_cost)

    camera = lens.camera(best.pose)
    if known.azimuth is None:
        camera = replace(camera, azimuth=math.remainder(camera.azimuth, 360))
    ours, theirs = surface.mask(window.project(camera, points)[0], window.alpha.shape), window.alpha >= 0.5
    return CameraFit(camera, float((ours & theirs).sum() / max((ours | theirs).sum(), 1)))


def _subject_box(alpha: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom of the subject, without stray specks."""
    if not alpha.any():
        raise MeshgenError("the picture is wholly transparent, so no camera can be fitted to it")
    parts = cv2.connectedComponentsWithStats((alpha > alpha.max() // 2).astype(np.uint8))[2][1:]
    parts = parts[parts[:, cv2.CC_STAT_AREA] >= 0.005 * parts[:, cv2.CC_STAT_AREA].max()]
    return np.r_[parts[:, :2].min(0), (parts[:, :2] + parts[:, 2:4]).max(0)]


def _guesses(poses: np.ndarray, mismatches: np.ndarray, lens: Lens) -> list[Candidate]:
    poses = poses[np.argsort(mismatches + 0.03 * np.array([_oddity(pose) for pose in poses]), kind="stable")]
    upright = lens.free(ELEVATION, PERSPECTIVE, ZOOM, X, Y)
    front = [pose for pose in poses if pose[AZIMUTH] == (lens.known.azimuth or 0)]
    guesses = [Candidate(pose, upright) for pose in front[:3]]
    free = upright + lens.free(AZIMUTH, ROLL)
    others: list[Candidate] = []
    for pose in poses:
        if len(others) < GUESSES and all(_apart(pose, other.pose) > 20 for other in others):
            others.append(Candidate(pose, free))
    return guesses + others


def _survivors(candidates: list[Candidate], count: int) -> list[Candidate]:
    ranked = sorted(candidates, key=_cost)
    kept: list[Candidate] = []
    for candidate in ranked:
        alike = [other for other in kept if other.free == candidate.free]
        if len(alike) < count and all(_apart(candidate.pose, other.pose) > 4 for other in alike):
            kept.append(candidate)
    return [candidate for candidate in kept if not _cost(candidate) > _cost(kept[0]) + 0.7]


def _cost(candidate: Candidate) -> float:
    liberties = len({AZIMUTH, ROLL, AIM_X, AIM_Y} & set(candidate.free))
    return math.log(candidate.error + 0.05) + 0.06 * liberties + 0.3 * _oddity(candidate.pose)


def _oddity(pose: np.ndarray) -> float:
    turn = abs(math.remainder(pose[AZIMUTH], 360)) / 180
    return turn + max(-pose[ELEVATION], 0) / 45 + max(pose[ELEVATION] - 30, 0) / 90 + abs(pose[ROLL]) / 45


def _apart(pose: np.ndarray, other: np.ndarray) -> float:
    return math.hypot(math.remainder(pose[AZIMUTH] - other[AZIMUTH], 360), pose[ELEVATION] - other[ELEVATION])
