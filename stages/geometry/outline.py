"""Silhouette outlines, of a picture and of a mesh, to a fraction of a pixel.

An outline is sampled where it passes between two neighbouring pixel centres, so a frame's edge is no part of it.
Positions are (column, row), with pixel centres at whole numbers.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import cKDTree

from stages.geometry.raster import rasterise

NORMAL_WEIGHT = 0.04  # in matching, a unit of difference in normals counts as this much of the window's size


@dataclass(frozen=True)
class Outline:
    positions: np.ndarray  # [N, 2]
    normals: np.ndarray  # [N, 2], outward
    tree: cKDTree  # over both

    def nearest(self, other: "Outline", stride: int) -> np.ndarray:
        """For every `stride`th point of `other`, the index of a point here that is close and faces the same way."""
        return self.tree.query(other.tree.data[::stride])[1]


class Surface:
    """Triangles of any winding and connectivity, coarsened until there are no more than `budget`."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, budget: int | None = None) -> None:
        cells = 96
        self.vertices, self.faces = vertices, faces
        while budget is not None and len(self.faces) > budget:
            cells = int(cells * np.clip(np.sqrt(budget / len(self.faces)), 0.6, 0.9))
            self.vertices, self.faces = _cluster(vertices, faces, cells)
        ends = np.sort(self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
        self.edges = np.stack(np.divmod(np.unique(ends[:, 0] * len(vertices) + ends[:, 1]), len(vertices)))  # [2, E]

    def masks(self, screen: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """[B, V, 2] screen x and y of the vertices -> [B, H, W] silhouettes."""
        flat = torch.nn.functional.pad(torch.from_numpy(screen).float(), (0, 1), value=1)
        return rasterise(flat, torch.from_numpy(self.faces), shape).mask.numpy()

    def mask(self, pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """[V, 2] positions of the vertices -> the [H, W] silhouette."""
        return self.masks((((2 * pixels + 1) / shape[::-1] - 1) * (1, -1))[None], shape)[0]

    def outline(self, pixels: np.ndarray, depths: np.ndarray, mask: np.ndarray) -> tuple[Outline, np.ndarray]:
        """The exact outline of `mask`, given the vertices' [V, 2] positions and [V] depths, and its [N, 3] points."""
        x, y = np.ascontiguousarray(pixels.T)
        by_row, by_column = _outermost(x, y, self.edges, mask), _outermost(y, x, self.edges, mask.T)
        edge, along = (np.concatenate(pair) for pair in zip(by_row, by_column, strict=True))
        ends, weights = self.edges[:, edge], np.stack([1 - along, along])[..., None]
        positions = (pixels[ends] * weights).sum(0)
        weights = weights / depths[ends, None]
        return _oriented(positions, mask.astype(np.float32)), (self.vertices[ends] * weights).sum(0) / weights.sum(0)


def coverage(alpha: np.ndarray, box: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`box` (left, top, right, bottom) of [H, W] uint8 `alpha`, at `shape`, in float32 with its most opaque at 1."""
    crop = alpha[box[1] : box[3], box[0] : box[2]]
    method = cv2.INTER_AREA if max(shape) < max(crop.shape) else cv2.INTER_LINEAR
    return cv2.resize(crop, shape[::-1], interpolation=method).astype(np.float32) / crop.max()


def trace(alpha: np.ndarray) -> Outline:
    """Where [H, W] float32 coverage, from 0 to 1, crosses one half."""
    return _oriented(np.concatenate([_crossings(alpha), _crossings(alpha.T)[:, ::-1]]), alpha)


def _crossings(alpha: np.ndarray) -> np.ndarray:
    """[N, 2] positions where rows cross one half."""
    row, column = np.nonzero(np.diff(alpha >= 0.5))
    left, right = alpha[row, column], alpha[row, column + 1]
    return np.stack([column + (0.5 - left) / (right - left), row], 1)


def _outermost(x: np.ndarray, y: np.ndarray, edges: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wherever a row enters or leaves `mask`: the edge that it crosses furthest out, and how far along that edge."""
    height, width = mask.shape
    rows = np.ceil(y).clip(0, height).astype(np.int64)[edges]
    counts = np.abs(rows[1] - rows[0])
    edge = np.repeat(np.arange(len(counts)), counts)
    row = np.arange(len(edge)) + (rows.min(0) - counts.cumsum() + counts)[edge]
    start, end = edges[0][edge], edges[1][edge]
    along = (row - y[start]) / (y[end] - y[start])
    column = x[start] + along * (x[end] - x[start])
    steps = np.zeros((height, width + 1), np.int8)  # at [r, c], the change from pixel c - 1 to pixel c
    steps[:, 1:-1] = np.diff(mask.astype(np.int8))
    gap = row * (width + 1) + np.ceil(column).clip(0, width).astype(np.int64)
    step = steps.ravel()[gap]
    found = np.flatnonzero(step)
    found = found[np.argsort(column[found] * step[found], kind="stable")]
    found = found[np.unique(gap[found], return_index=True)[1]]
    return edge[found], along[found]


def _oriented(positions: np.ndarray, alpha: np.ndarray) -> Outline:
    smooth = cv2.GaussianBlur(alpha, (5, 5), 1.0, borderType=cv2.BORDER_REPLICATE)
    slopes = np.stack([cv2.Sobel(smooth, -1, *order) for order in ((1, 0), (0, 1))], -1)
    column, row = positions.round().astype(np.int64).clip(0, np.array(alpha.shape[::-1]) - 1).T
    normals = -slopes[row, column].astype(np.float64)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    return Outline(positions, normals, cKDTree(np.c_[positions, normals * NORMAL_WEIGHT * max(alpha.shape)]))


def _cluster(vertices: np.ndarray, faces: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Merges the vertices in each cell of a grid over the bounding box, which works on any triangle soup."""
    grid = ((vertices - vertices.min(0)) / (np.ptp(vertices, axis=0) + 1e-6) * cells).astype(np.int64)
    _, group, counts = np.unique(grid @ (1, cells, cells**2), return_inverse=True, return_counts=True)
    merged = np.stack([np.bincount(group, axis) for axis in vertices.T], 1) / counts[:, None]
    corners = np.sort(group[faces])
    corners = corners[np.diff(corners).all(1)]
    return merged, corners[np.unique(corners @ (1, len(merged), len(merged) ** 2), return_index=True)[1]]
