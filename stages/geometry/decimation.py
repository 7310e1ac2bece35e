"""Fewer faces, with the solid still a solid.

fast_simplification takes 0.2 to 0.6 s, but can pinch a thin part into a non-manifold edge or stop short. Its result
is checked, and replaced where need be by `edge_collapse`, which is slower and cannot change the topology.
pymeshlab and libigl are GPL in whole or part, and manifold3d takes a tolerance, not a count.
"""

import fast_simplification
import numpy as np

from stages.geometry.edge_collapse import collapse_edges
from stages.geometry.topology import compact, distinct, is_solid, weld


def decimate_solid(vertices: np.ndarray, faces: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `target` faces, unless the solid has too many handles for so few."""
    if len(faces) <= target:
        return vertices, faces
    quick = _simplify(vertices, faces, target, aggression=3)
    if len(quick[1]) > 0 and is_solid(*quick):
        vertices, faces = quick
    return collapse_edges(vertices, faces, target)


def stand_in(vertices: np.ndarray, faces: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray]:
    """About `target` faces with the look of any mesh, for estimates that need not touch each triangle."""
    return (vertices, faces) if len(faces) <= target else _simplify(*weld(vertices, faces), target, aggression=7)


def _simplify(vertices: np.ndarray, faces: np.ndarray, target: int, aggression: int) -> tuple[np.ndarray, np.ndarray]:
    vertices, faces = fast_simplification.simplify(vertices, faces, target_count=target, agg=aggression)
    _, place = distinct(np.sort(faces, 1))
    fins = np.bincount(place)[place] > 1  # pairs of faces back to back
    return compact(vertices.astype(np.float32), faces[~fins].astype(np.int64))
