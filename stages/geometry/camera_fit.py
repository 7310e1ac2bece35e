"""Finds a picture's camera by fitting a mesh's silhouette to the picture's.

`camera_search` guesses from all round, and `camera_pose` refines the guesses, fewer of them at each finer level.
Candidates differ also in which parameters they may change. Each liberty, and each degree away from the conventional
camera, has a price, so that a bottle gets an azimuth of exactly 0 and a box is not seen from behind.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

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
    USUAL,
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

POOR_OVERLAP = 0.95  # below this, the picture shows another shape or the fit has failed
SEARCH_FACES = 1000
GUESSES = 10  # from all round, besides those from the front
# Prices are in log(gap): a liberty that costs 0.08 must narrow the gap between the outlines by 8 %.
LIBERTIES = {AZIMUTH: 0.08, ELEVATION: 0.05, ROLL: 0.08, PERSPECTIVE: 0.05, AIM_X: 0.12, AIM_Y: 0.12}
HOPELESS = 0.5  # a candidate that costs this much more than the best is dropped
CLOSER = np.array([0, -5, 0, 0.25, -0.08, 0, 0, 0, 0])  # a low, close camera is easily mistaken for a higher, far one


@dataclass(frozen=True)
class Level:
    size: int  # the subject's longest side, in pixels
    faces: int | None  # at most
    steps: int
    evidence: float  # high at first, where gaps come from coarseness and a strong prior would hold a good fit back
    survivors: int
    vary: bool = False  # whether to try variants of the best candidates


LEVELS = (
    Level(size=80, faces=3000, steps=8, evidence=400, survivors=5),
    Level(size=200, faces=10_000, steps=10, evidence=100, survivors=3, vary=True),
    Level(size=512, faces=None, steps=8, evidence=12, survivors=1),
)
ROUGH = (  # enough for a generated shape, which is itself some pixels off
    Level(size=80, faces=3000, steps=6, evidence=400, survivors=1),
    Level(size=200, faces=10_000, steps=6, evidence=100, survivors=1),
)


@dataclass(frozen=True)
class CameraFit:
    camera: Camera
    overlap: float  # intersection over union of the two silhouettes


def fit_camera(
    vertices: Tensor, faces: Tensor, picture: np.ndarray, known: CameraOptions, levels: tuple[Level, ...] = LEVELS
) -> CameraFit:
    """The camera that shows the mesh where [H, W, 4] uint8 RGBA `picture` shows its subject.

    [V, 3] `vertices` are centred on their bounding box, with a longest side of 1, and `faces` are [F, 3]. The target
    is the origin, unless perspective shows that the picture was aimed beside it. The work is done on the CPU.
    """
    points, triangles = vertices.detach().cpu().numpy().astype(np.float64), faces.cpu().numpy()
    alpha = np.ascontiguousarray(picture[..., 3])
    box = _subject_box(alpha)
    side = int((box[2:] - box[:2]).max())
    surroundings = np.clip(box + np.array([-1, -1, 1, 1]) * (side // 8 + 2), 0, alpha.shape[::-1] * 2)
    lens = Lens(alpha.shape[1] / alpha.shape[0], float(np.linalg.norm(points, axis=1).max()), known)

    candidates = _guesses(*search(Surface(points, triangles, SEARCH_FACES), alpha, box, lens), lens)
    for level in levels:
        surface = Surface(points, triangles, level.faces)
        window = Window(alpha, surroundings, min(level.size, max(side, LEVELS[0].size)) / side)
        improve = partial(refine, surface=surface, window=window, lens=lens, steps=level.steps, evidence=level.evidence)
        candidates = _survivors(list(map(improve, candidates)), level.survivors)
        if level.vary:
            variants = [variant for candidate in candidates[:2] for variant in _variants(candidate, lens)]
            candidates = _survivors(candidates + list(map(improve, variants)), level.survivors)

    camera = lens.camera(candidates[0].pose)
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
    """The conventional camera, the best few that are held upright at the front, and the best from all round."""
    poses = poses[np.argsort(mismatches + 0.03 * np.array([_oddity(pose) for pose in poses]), kind="stable")]
    front = poses[poses[:, AZIMUTH] == (lens.known.azimuth or 0)]
    conventional = Candidate(front[np.abs(front[:, ELEVATION] - USUAL[ELEVATION]).argmin()], (ZOOM, X, Y))
    upright = conventional.free + lens.free(ELEVATION, PERSPECTIVE)
    others = [Candidate(conventional.pose, upright + lens.free(AZIMUTH, ROLL))]
    for pose in poses:
        if len(others) <= GUESSES and all(_apart(pose, other.pose) > 20 for other in others[1:]):
            others.append(Candidate(pose, others[0].free))
    return [conventional, *(Candidate(pose, upright) for pose in front[:3]), *others]


def _variants(candidate: Candidate, lens: Lens) -> list[Candidate]:
    """Cameras with nearly the same silhouette, which small steps would not reach."""
    pose, free = candidate.pose, candidate.free
    variants = [Candidate(pose, (*free, AIM_X, AIM_Y))]
    if ELEVATION in free:
        variants.append(Candidate(lens.constrain(pose + CLOSER), free))
    if AZIMUTH in free:
        front, behind = pose.copy(), pose.copy()
        front[AZIMUTH], behind[AZIMUTH] = 0, pose[AZIMUTH] + 180
        variants += [Candidate(front, tuple(other for other in free if other != AZIMUTH)), Candidate(behind, free)]
    return variants


def _survivors(candidates: list[Candidate], count: int) -> list[Candidate]:
    """The best `count` distinct candidates, best first, and the one with fewest liberties if it still has a chance."""
    ranked = sorted(candidates, key=_cost)
    kept: list[Candidate] = []
    for candidate in ranked:
        repeated = any(other.free == candidate.free and _apart(candidate.pose, other.pose) < 4 for other in kept)
        if not repeated and _cost(candidate) <= _cost(ranked[0]) + HOPELESS:
            kept.append(candidate)
    plainest = min(kept, key=lambda candidate: len(candidate.free))
    return [candidate for rank, candidate in enumerate(kept) if rank < count or candidate is plainest]


def _cost(candidate: Candidate) -> float:
    liberties = sum(LIBERTIES.get(parameter, 0) for parameter in candidate.free)
    return candidate.misfit + liberties + 0.3 * _oddity(candidate.pose)


def _oddity(pose: np.ndarray) -> float:
    """0 for a conventional camera, and about 1 from behind, from well below or from straight above."""
    turn = math.sqrt(abs(math.remainder(pose[AZIMUTH], 360)) / 180)
    return turn + max(-pose[ELEVATION], 0) / 45 + max(pose[ELEVATION] - 30, 0) / 90 + abs(pose[ROLL]) / 45


def _apart(pose: np.ndarray, other: np.ndarray) -> float:
    return math.hypot(math.remainder(pose[AZIMUTH] - other[AZIMUTH], 360), pose[ELEVATION] - other[ELEVATION])
