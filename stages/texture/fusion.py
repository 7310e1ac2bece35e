"""Blending views at points of the surface, by a softmax of the view cosine (paper, section 3.3 and A.3).

Beyond the paper, visibility is tested for each point, not each face.
"""

from dataclasses import dataclass

from torch import Tensor

from stages.geometry.sampling import bilinear, nearest, ramp
from stages.geometry.surface import Points
from stages.geometry.visibility import DepthMap

TEMPERATURE = 0.1
GRAZING, FACING = 0.1, 0.3  # view cosines between which a view starts to count
EDGE = 2  # pixels beside a jump in depth, where a view's colours may belong to the other surface


@dataclass(frozen=True)
class View:
    depth_map: DepthMap
    values: Tensor  # [S', S', C] float, at any resolution
    weight: Tensor  # [S, S]

    @classmethod
    def without_edges(cls, depth_map: DepthMap, values: Tensor, priority: Tensor | float = 1.0) -> "View":
        """Leaves out the pixels at depth edges. The rest weigh `priority`."""
        return cls(depth_map, values, ~(depth_map.beside_nearer(EDGE) | depth_map.beside_further(EDGE)) * priority)


def fuse(points: Points, views: list[View]) -> tuple[Tensor, Tensor]:
    """-> [N, C] values, and [N] coverage from 0, where no view sees a point, to 1."""
    total = points.positions.new_zeros(len(points), views[0].values.shape[2])
    weights, coverage = points.positions.new_zeros(2, len(points))
    for view in views:
        index = view.depth_map.may_see(points, GRAZING)
        screen, cosine = view.depth_map.look(points[index])
        usable = ramp(cosine, GRAZING, FACING) * nearest(view.weight, screen)
        weight = usable * (cosine / TEMPERATURE).exp()
        total.index_add_(0, index, bilinear(view.values, screen) * weight[:, None])
        weights.index_add_(0, index, weight)
        coverage.index_add_(0, index, usable)
    return total / (weights[:, None] + 1e-12), coverage.clamp(max=1)
