"""Shading normals for a mesh that has none."""

import numpy as np

from schemas.mesh import Mesh
from stages.geometry.topology import area_vectors, components, distinct, half_edges, sum_by, unit, vertex_normals

CREASE = np.cos(np.radians(35))
FACETED = 0.15  # a mesh has hard edges if smooth normals would lean past CREASE on this share of its area


def with_normals(mesh: Mesh) -> Mesh:
    """Keeps the mesh's own normals. New ones are shared across UV seams.

    A scan or a sculpt is smooth throughout. A CAD part or a low-poly prop keeps its creases, where vertices split.
    """
    if mesh.normals is not None:
        return mesh
    first, place = distinct(mesh.vertices)
    welded, faces = mesh.vertices[first].astype(np.float64), place[mesh.faces]
    vectors, smooth = area_vectors(welded, faces), vertex_normals(welded, faces)
    area = np.linalg.norm(vectors, axis=1)
    leaning = np.einsum("fkc,fc->fk", smooth[faces], unit(vectors)) < CREASE
    if leaning.mean(1) @ area <= FACETED * area.sum():
        return Mesh(mesh.vertices, mesh.faces, mesh.uv, smooth[place].astype(np.float32))
    group = _smoothing_groups(faces, unit(vectors))
    normals = unit(sum_by(group, vectors.repeat(3, 0), group.max() + 1))
    corner, index = distinct(np.stack([group, mesh.faces.ravel()], 1))
    source = mesh.faces.ravel()[corner]
    uv = None if mesh.uv is None else mesh.uv[source]
    return Mesh(
        mesh.vertices[source], index.reshape(-1, 3).astype(np.int32), uv, normals[group[corner]].astype(np.float32)
    )


def _smoothing_groups(faces: np.ndarray, face_normals: np.ndarray) -> np.ndarray:
    """[3 F] labels, equal for the corners at a vertex that no crease separates."""
    starts, ends = half_edges(faces)
    keys = np.minimum(starts, ends) * (faces.max() + 1) + np.maximum(starts, ends)
    order = keys.argsort(kind="stable")
    one, other = order[:-1], order[1:]
    alike = np.einsum("ij,ij->i", face_normals[one // 3], face_normals[other // 3]) > CREASE
    soft = (keys[one] == keys[other]) & (starts[one] == ends[other]) & alike
    one, other = one[soft], other[soft]
    one_end, other_end = (edge // 3 * 3 + (edge + 1) % 3 for edge in (one, other))
    return components(np.concatenate([one, one_end]), np.concatenate([other_end, other]), len(starts))
