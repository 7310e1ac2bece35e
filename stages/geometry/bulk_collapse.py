"""Quadric edge collapse for a GPU: some forty rounds, each a fixed few operations over the whole mesh.

It makes the tests that `edge_collapse` makes, so the topology cannot change. But it first picks edges that are apart,
and tests only those, which needs no sparse matrices. It may stall where `edge_collapse` would find a way on.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from stages.geometry.bodies import used

CHEAP_SHARE = 0.3  # of the edges, considered in one round
SELECTION_PASSES = 3
STALLED = 0.005  # of the faces: a round that removes fewer is the last


def collapse_in_bulk(vertices: Tensor, faces: Tensor, target: int) -> tuple[Tensor, Tensor]:
    """Collapses edges of a closed manifold until `target` faces are left, or hardly any can go."""
    positions, generator = vertices.double(), torch.Generator(vertices.device).manual_seed(0)
    quadrics = _quadrics(positions, faces)
    while (count := len(faces)) > target:
        starts, ends = faces.flatten(), faces.roll(-1, 1).flatten()
        edges = torch.stack([starts, ends], 1)[starts < ends]
        summed = quadrics[edges[:, 0]] + quadrics[edges[:, 1]]
        merged, cost = _best_positions(summed, positions[edges].mean(1))
        chosen = cost.argsort(stable=True)[: int(CHEAP_SHARE * len(edges))]
        chosen = chosen[_apart(edges[chosen], starts, ends, len(positions), generator)]
        chosen = chosen[_safe(positions, faces, edges[chosen], merged[chosen])][: (count - target + 1) // 2]
        kept, gone = edges[chosen].T
        positions[kept], quadrics[kept] = merged[chosen], summed[chosen]
        faces = torch.arange(len(positions), device=faces.device).index_copy_(0, gone, kept)[faces]
        faces = faces[(faces != faces.roll(1, 1)).all(1)]
        if count - len(faces) < STALLED * count:
            break
    return used(positions.float(), faces)


def _quadrics(positions: Tensor, faces: Tensor) -> Tensor:
    """[V, 4, 4]: area-weighted squared distance to the planes of each vertex's faces."""
    a, b, c = positions[faces].unbind(1)
    vectors = torch.linalg.cross(b - a, c - a)
    planes = torch.cat([vectors, -(vectors * a).sum(1, keepdim=True)], 1)
    per_face = planes[:, :, None] * planes[:, None] / vectors.norm(dim=1).clamp(min=1e-30)[:, None, None]
    total = positions.new_zeros(len(positions), 4, 4)
    for corner in faces.T:
        total.index_put_((corner,), per_face, accumulate=True)  # unlike index_add_, in a fixed order on a GPU
    return total


def _best_positions(quadrics: Tensor, midpoints: Tensor) -> tuple[Tensor, Tensor]:
    """The minimum of each quadric, held near the midpoint along directions in which it is flat, and its cost."""
    hold = 1e-3 * quadrics[:, :3, :3].diagonal(dim1=1, dim2=2).sum(1, keepdim=True) + 1e-30
    matrices = quadrics[:, :3, :3] + torch.diag_embed(hold.expand(-1, 3))
    adjugates = torch.linalg.cross(matrices.roll(-1, 1), matrices.roll(1, 1))
    determinants = (adjugates[:, 0] * matrices[:, 0]).sum(1, keepdim=True)
    best = (adjugates * (hold * midpoints - quadrics[:, :3, 3])[:, None]).sum(2) / determinants
    point = F.pad(best, (0, 1), value=1.0)
    return best, ((quadrics * point[:, None]).sum(2) * point).sum(1)


def _apart(edges: Tensor, starts: Tensor, ends: Tensor, vertices: int, generator: torch.Generator) -> Tensor:
    """Picks from [E, 2] `edges` some of which no two touch the same face (Luby's method)."""
    none = len(edges)
    priority = torch.randperm(none, generator=generator, device=edges.device)
    chosen = torch.zeros_like(priority, dtype=torch.bool)
    free = ~chosen

    def lowest_nearby(among: Tensor) -> Tensor:
        offered = priority.masked_fill(~among, none)[:, None].expand(-1, 2).flatten()
        at_vertex = edges.new_full((vertices,), none).scatter_reduce_(0, edges.flatten(), offered, "amin")
        return at_vertex.scatter_reduce(0, starts, at_vertex[ends], "amin")[edges].amin(1)

    for index in range(SELECTION_PASSES):
        if index:
            free &= lowest_nearby(chosen) == none
        chosen |= free & (lowest_nearby(free) == priority)
    return chosen


def _safe(positions: Tensor, faces: Tensor, edges: Tensor, merged: Tensor) -> Tensor:
    """Whether each edge's ends share just two neighbours, and no face would turn over. The edges must be apart."""
    owner = faces.new_full((len(positions),), -1)
    owner[edges] = torch.arange(len(edges), device=faces.device)[:, None]
    face, corner = (owner[faces] >= 0).nonzero().T
    moved, following, third = (faces[face, (corner + turn) % 3] for turn in range(3))
    edge = owner[moved]

    def count(of: Tensor, marks: Tensor) -> Tensor:
        return faces.new_zeros(len(edges)).index_add_(0, of, marks.long())

    neighbours = (edge * len(positions) + following).sort().values
    shared = count(neighbours[1:] // len(positions), neighbours[1:] == neighbours[:-1])
    base = positions[following]
    side = positions[third] - base
    before, after = (torch.linalg.cross(side, apex - base) for apex in (positions[moved], merged[edge]))
    turns = (before * after).sum(1) <= 0.3 * before.norm(dim=1) * after.norm(dim=1)
    survives = (owner[following] != edge) & (owner[third] != edge)
    return (shared == 2) & (count(edge, survives) > 2) & (count(edge, survives & turns) == 0)
