"""Background removal: find the subject in a reduced picture, then place its edge at full size.

A plain backdrop needs no network. Anything else takes DINOv2 to find the subject, then GrabCut to outline it.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from stages.geometry.pictures import reduce, resize, subject_box
from stages.networks.backdrop import against_backdrop, grow, shrink
from stages.networks.checkpoints import Weights
from stages.networks.dino import PATCH, dino_small

WORK_SIDE = 1024
DINO_PATCHES = 24 * 24
GRABCUT_SIDE = 320
MIN_SALIENCE = 0.55  # a subject has three patches above this; noise and even textures do not
MIN_CONTRAST = 10  # sRGB levels; across a fainter edge, colour says little about coverage
CHUNK_PIXELS = 1 << 19
EDGE_RADIUS = 2  # how far the edge may move, in pixels of the reduced picture


def remove_background(rgba: np.ndarray, device: torch.device, weights: Weights) -> None:
    """Overwrites the alpha of [H, W, 4] uint8, with zeros if nothing stands out, and unmixes the edge's colours."""
    rgb = cv2.cvtColor(reduce(rgba, WORK_SIDE), cv2.COLOR_RGBA2RGB)
    subject = against_backdrop(rgb)
    if subject is None:
        subject = without_specks(_grab_cut(rgb, _salient_patches(rgb, device, weights)), 0.1)
    else:
        subject = without_specks(subject)
        if (window := _closer_look(subject, rgba.shape)) is not None:
            rgba[..., 3] = 0
            return remove_background(rgba[window], device, weights)
    if _has_outline(rgb, subject):
        _matte(rgba, rgb, subject)
    else:
        rgba[..., 3] = 0


def without_specks(subject: np.ndarray, share: float = 0.01) -> np.ndarray:
    """[H, W] bool, less the pieces that stand apart and have under `share` of the largest one's area."""
    count, groups = cv2.connectedComponents(grow(subject, max(1, max(subject.shape) // 256)).view(np.uint8))
    areas = np.bincount(groups[subject], minlength=count)
    return subject & (areas >= max(share * areas.max(), min(16, subject.size / 32)))[groups]


def _closer_look(subject: np.ndarray, frame: tuple[int, ...]) -> tuple[slice, slice] | None:
    """The surroundings, in the full frame, of a subject that the reduction left with too few pixels."""
    scale = max(frame[:2]) / max(subject.shape)
    left, top, right, bottom = (round(scale * end) for end in subject_box(subject.view(np.uint8) * 255))
    side = max(right - left, bottom - top)
    if scale < 2 or not 0 < side < max(frame[:2]) / 4:
        return None
    margin = side // 2
    return np.s_[max(0, top - margin) : bottom + margin, max(0, left - margin) : right + margin]


def _has_outline(rgb: np.ndarray, subject: np.ndarray) -> bool:
    """False for nothing, and for a mere swell in a gradient."""
    outline = subject & ~shrink(subject, 2)
    colours = rgb.astype(np.float32)
    crease = cv2.GaussianBlur(colours, (0, 0), 1)[outline] - cv2.GaussianBlur(colours, (0, 0), 3)[outline]
    return bool(outline.any() and np.quantile(np.abs(crease).max(1), 0.75) > 0.8)


@torch.inference_mode()
def _salient_patches(rgb: np.ndarray, device: torch.device, weights: Weights) -> np.ndarray:
    """[rows, columns] bool: patches whose DINOv2 features recur along at most one side of the frame.

    One side is forgiven because a bust runs off it.
    """
    scale = (DINO_PATCHES / (rgb.shape[0] * rgb.shape[1])) ** 0.5
    rows, columns = (int(np.clip(round(side * scale), 8, 64)) for side in rgb.shape[:2])
    pixels = torch.from_numpy(resize(rgb, rows * PATCH, columns * PATCH)).to(device).permute(2, 0, 1) / 255
    tokens = dino_small(device, weights)(pixels[None])[-1][0, 1:]
    features = F.normalize(tokens, dim=-1).unflatten(0, (rows, columns)).cpu()
    sides = (features[0], features[-1], features[:, 0], features[:, -1])
    likeness = torch.stack([(features @ side.T).amax(-1) for side in sides])
    salience = (1 - likeness.topk(2, dim=0).values[1]).numpy()
    if np.count_nonzero(salience > MIN_SALIENCE) < 3:
        return np.zeros(salience.shape, bool)
    levels = cv2.convertScaleAbs(salience, alpha=255)
    return levels > cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0]


def _grab_cut(rgb: np.ndarray, patches: np.ndarray) -> np.ndarray:
    small = reduce(rgb, GRABCUT_SIDE)
    likely = resize(patches.astype(np.float32), *small.shape[:2]) > 0.5
    if not likely.any() or likely.all():
        return np.zeros(rgb.shape[:2], bool)
    labels = np.where(likely, cv2.GC_PR_FGD, np.where(grow(likely, 10), cv2.GC_PR_BGD, cv2.GC_BGD)).astype(np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(small, labels, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return resize((labels == cv2.GC_PR_FGD).astype(np.float32), *rgb.shape[:2]) > 0.5


def _matte(rgba: np.ndarray, rgb: np.ndarray, subject: np.ndarray) -> None:
    """Near the edge, solves pixel = alpha * front + (1 - alpha) * back, with front and back from local means."""
    height, width = rgba.shape[:2]
    colours = rgb.astype(np.float32)
    outside, inside = ~grow(subject, EDGE_RADIUS), shrink(subject, EDGE_RADIUS)
    backs = _local_mean(colours, outside + 1e-3 * ~subject)
    contrast = cv2.transform((colours - backs) ** 2, np.ones((1, 3))) ** 0.5
    fronts = _local_mean(colours, subject * (inside + 0.02) * (1 + contrast))  # thin parts have no inside
    rgba[..., 3] = resize(subject.view(np.uint8) * 255, height, width)

    band = (grow(subject, 1) & ~inside).view(np.uint8)
    edge = np.flatnonzero(cv2.resize(band, (width, height), interpolation=cv2.INTER_NEAREST_EXACT))
    for chunk in np.array_split(edge, 1 + len(edge) // CHUNK_PIXELS):
        rows, columns = np.divmod(chunk, width)
        reduced = (rows * rgb.shape[0] // height, columns * rgb.shape[1] // width)
        pixels, back = rgba[rows, columns].astype(np.float32), backs[reduced]
        span = fronts[reduced] - back
        length = (span**2).sum(1, keepdims=True)
        share = ((pixels[:, :3] - back) * span).sum(1, keepdims=True) / (length + 1e-3)
        trust = length / (length + MIN_CONTRAST**2)
        alpha = trust * (1.4 * share - 0.2).clip(0, 1) + (1 - trust) * pixels[:, 3:] / 255
        unmixed = pixels[:, :3] + (1 - share.clip(0, 1)) * span * (trust * (2 - 2 * alpha)).clip(0, 1)
        rgba[rows, columns] = np.hstack([unmixed, 255 * alpha]).round().clip(0, 255)


def _local_mean(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(np.float32)
    total = cv2.GaussianBlur(weights, (13, 13), 1.5)
    return cv2.GaussianBlur(colours * weights[..., None], (13, 13), 1.5) / (total[..., None] + 1e-12)
