"""Smoothing that keeps edges and thin parts.

Laplacian smoothing shrinks legs and rounds boxes, and Taubin's still rounds them. This filters the normals
bilaterally, then moves vertices until each edge lies across the mean normal of its ends. A circle of any radius
already does, so thin parts keep their thickness.
"""

import numpy as np
from scipy import sparse

from stages.geometry.topology import half_edges, unit, vertex_normals

RELAXING_STEPS = 3
FILTER_ROUNDS, STEPS_PER_ROUND = 4, 5
FITTING_STEPS = 24
NORMAL_SIGMA = 0.17  # neighbours whose normals differ by much more than this are across an edge


def smooth(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """New [V, 3] positions for a closed mesh of roughly even triangles, as marching cubes gives."""
    links = sparse.csr_array((np.ones(faces.size, np.float32), half_edges(faces)), (len(vertices),) * 2)
    vertices = _relax(vertices.astype(np.float32), faces, links)
    return _fit(vertices, _filter(vertex_normals(vertices, faces).astype(np.float32), links), links)


def _weighted(links: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((weights, links.indices, links.indptr), links.shape)


def _at_both_ends(values: np.ndarray, links: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return values.repeat(np.diff(links.indptr), 0), values.take(links.indices, 0)


def _relax(vertices: np.ndarray, faces: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """Slides vertices along the surface, which opens up slivers."""
    normals, degree = vertex_normals(vertices, faces).astype(np.float32), links.sum(1)[:, None]
    for _ in range(RELAXING_STEPS):
        move = links @ vertices / degree - vertices
        vertices = vertices + 0.6 * (move - normals * np.einsum("ij,ij->i", move, normals)[:, None])
    return vertices


def _filter(normals: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    for _ in range(FILTER_ROUNDS):
        cosine = np.einsum("ij,ij->i", *_at_both_ends(normals, links))
        blur = _weighted(links, np.exp((cosine - 1) / NORMAL_SIGMA**2))
        for _ in range(STEPS_PER_ROUND):
            normals = normals + blur @ normals
        normals = unit(normals)
    return normals


def _fit(vertices: np.ndarray, normals: np.ndarray, links: sparse.csr_array) -> np.ndarray:
    """Jacobi steps on each vertex's offset along its normal, for least squares of (n_i + n_j) . (p_j - p_i)."""
    (own_normal, other_normal), (own, other) = _at_both_ends(normals, links), _at_both_ends(vertices, links)
    lever = 1 + np.einsum("ij,ij->i", own_normal, other_normal)
    misfit = np.einsum("ij,ij->i", own_normal + other_normal, other - own)
    coupling = _weighted(links, lever**2)
    pull, stiffness = _weighted(links, lever * misfit).sum(1), 1.25 * coupling.sum(1) + 1
    offset = np.zeros(len(vertices), np.float32)
    for _ in range(FITTING_STEPS):
        offset += (pull + coupling @ offset - (stiffness - 1) / 1.25 * offset) / stiffness
    return vertices + offset[:, None] * normals
