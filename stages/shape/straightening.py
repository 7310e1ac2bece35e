"""Standing a generated shape up straight.

The picture fixes x and y, but the camera's pitch and the shape's depth are guesses. They are moved until nearly level
faces are level and nearly plumb ones plumb, against a pull back to the network's values. Then a shape that has a base
or feet is set down on them. The picture lies over the mesh as before. Asking for mirror symmetry too gains nothing.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from stages.geometry.cameras import axes
from stages.geometry.picture_frame import PictureFrame
from stages.geometry.topology import area_vectors, face_areas, unit

SAMPLES, ROUNDS = 2000, 12
SPREAD = np.array([0.12, 0.08, 0.1, 0.12, 0.1])  # how far off pitch, perspective, log depth and the shears tend to be
WEIGHT, TOLERANCE = 60.0, 0.15  # of the faces' evidence, and the tilt in radians past which a face is left alone
STEEPEST_BASE, SMALLEST_BASE = 0.2, 0.06  # radians, and a share of the square of the shape's size


def straighten(frame: PictureFrame, vertices: np.ndarray, faces: np.ndarray) -> PictureFrame:
    """The frame whose `upright` does that to `vertices`."""
    area = face_areas(vertices, faces).astype(np.float64)
    corners = vertices[faces[np.random.default_rng(0).choice(len(faces), SAMPLES, p=area / area.sum())]]
    squared = _square_up(frame, corners.reshape(-1, 3))
    return _set_down(squared, squared.upright(vertices))


def _square_up(frame: PictureFrame, corners: np.ndarray) -> PictureFrame:
    """Reweighted Gauss-Newton on the normals of the triangles whose [3 N, 3] corners are given."""

    def changed(change: np.ndarray) -> PictureFrame:
        pitch, perspective, depth, across, up = change.tolist()
        moved = (frame.pitch + pitch, frame.perspective + perspective, np.log(frame.depth_scale))
        held = PictureFrame.predicted(*moved)
        return replace(held, depth_scale=held.depth_scale * float(np.exp(depth)), shear=(across, up))

    def tilts(change: np.ndarray) -> np.ndarray:
        normals = unit(area_vectors(changed(change).upright(corners), np.arange(len(corners)).reshape(-1, 3)))
        return normals.T.ravel() / TOLERANCE

    change = np.zeros(len(SPREAD))
    jacobian = np.stack([tilts(1e-4 * step) for step in np.eye(len(SPREAD))]) - tilts(change)
    jacobian /= 1e-4  # the changes are small, so it serves for every round
    for _ in range(ROUNDS):
        now = tilts(change)
        x, y, z = now.reshape(3, -1)
        level, plumb = np.exp(-(x**2) - z**2), np.exp(-(y**2))
        weighted = jacobian * np.concatenate([level, plumb, level]) * WEIGHT / SAMPLES
        system = weighted @ jacobian.T + np.diag(SPREAD**-2)
        change -= 1.5 * np.linalg.solve(system, weighted @ now + change / SPREAD**2)
    return changed(change)


def _set_down(frame: PictureFrame, upright: np.ndarray) -> PictureFrame:
    """Turns the broadest flat of the convex hull's underside level, if there is one that nearly is."""
    hull = ConvexHull(upright, qhull_options="QJ")
    under = hull.equations[:, 1] < -np.cos(STEEPEST_BASE)
    normals, area = hull.equations[under, :3], face_areas(upright, hull.simplices[under])
    flats = (normals @ normals.T > np.cos(0.04)) * area
    if not under.any() or flats.sum(1).max() < SMALLEST_BASE * np.ptp(upright, axis=0).max() ** 2:
        return frame
    right, up, back = axes(frame.camera) @ -unit(flats[flats.sum(1).argmax()] @ normals)
    return replace(frame, pitch=float(np.arcsin(back)), roll=float(np.arctan2(right, up)))
