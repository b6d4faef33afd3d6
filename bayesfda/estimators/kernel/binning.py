"""Sums of visits, and of pairs of visits, on a few hundred nodes: all that a smoother reads.

A visit is shared between the two nodes around it. The nodes are themselves times of visits, so
the sums are exact for common times and nearly so where visits are few, which is where an even
grid does worst.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from bayesfda.numerics.arrays import Floats, Ints
from bayesfda.numerics.compiling import compiled
from bayesfda.numerics.threads import blocks, in_threads

_BLOCK = 32_768
# No round time then lies on the edge of a cell, where a change of unit could move it across.
_SHIFT = 0.6180339887


@dataclass(frozen=True, eq=False)
class Bins:
    """Visits placed on nodes. Subject ``i`` owns ``share[starts[i]:starts[i + 1]]``, rising."""

    starts: Ints
    share: Floats  # the visits' times, from 0 to 1
    nodes: Floats
    left: Ints  # of each even cell, the node at or before all its visits

    @classmethod
    def of(cls, starts: Ints, share: Floats, cells: int) -> Self:
        least, most = _extremes(share, cells)
        filled = np.isfinite(least)
        # A run of filled cells also ends on a node, so that no visit is shared across a gap.
        closing = filled & ~np.append(filled[1:], False)
        nodes = np.unique(np.concatenate([least[filled], most[closing]]))
        if len(nodes) == 1:
            nodes = np.append(nodes, nodes[0] + 1)
        left = np.minimum(np.searchsorted(nodes, least), len(nodes) - 2)
        return cls(np.array(starts), share, nodes, left)

    def visit_sums(
        self, value: Floats, design: Floats, weight: Floats, group: Ints | None = None
    ) -> Floats:
        """(group, node, column, column + 1): weighted sums of ``z z'``, then of ``z value``.

        ``design`` (the rows ``z``), ``weight`` and ``group`` have one entry a subject.
        """
        shape = (len(self.nodes), design.shape[1], design.shape[1] + 1)
        return self._total(_add_visits, shape, value, design, weight, group)

    def pair_sums(
        self, value: Floats, design: Floats, mean: Floats, weight: Floats, group: Ints | None = None
    ) -> Floats:
        """(group, 2, node, node): the weight of pairs of distinct visits, and their products.

        The products are of residuals from ``mean`` (node, column).
        """
        shape = (len(self.nodes), len(self.nodes), 2)
        half = self._total(_add_pairs, shape, value, design, weight, group, mean)
        return np.ascontiguousarray(np.moveaxis(half + half.swapaxes(1, 2), 3, 1))

    def at_visits(self, on_nodes: Floats, group: Ints) -> Floats:
        """(visit, column): functions (group, node, column), each subject reading its group's."""
        tables = np.ascontiguousarray(on_nodes)
        return _interpolate(self.nodes, self.left, self.share, self.starts, tables, group)

    def _total(
        self,
        add: Callable[..., None],
        shape: tuple[int, ...],
        value: Floats,
        design: Floats,
        weight: Floats,
        group: Ints | None,
        *more: Floats,
    ) -> Floats:
        groups = np.zeros(len(weight), np.int64) if group is None else group
        count = int(groups.max()) + 1

        def of_block(part: slice) -> Floats:
            out = np.zeros((count, *shape))
            starts = self.starts[part.start : part.stop + 1]
            subjects = (starts, design[part], weight[part], groups[part])
            add(out, self.nodes, self.left, self.share, value, *subjects, *more)
            return out

        return reduce(np.add, in_threads(of_block, blocks(len(weight), _BLOCK)))


def cells_for(bandwidth: float) -> int:
    """Enough cells for binning to widen the kernel by a fraction of a percent."""
    return int(np.clip(np.ceil(8 / bandwidth - 1e-3), 200, 400))


@compiled
def _extremes(share: Floats, cells: int) -> tuple[Floats, Floats]:
    least, most = np.full(cells + 1, np.inf), np.full(cells + 1, -np.inf)
    for x in share:
        cell = int(x * cells + _SHIFT)
        least[cell], most[cell] = min(least[cell], x), max(most[cell], x)
    return least, most


@compiled
def _place(nodes: Floats, left: Ints, x: float) -> tuple[int, float]:
    """The node before ``x``, and the share that goes to the next."""
    node = left[int(x * (len(left) - 1) + _SHIFT)]
    return node, (x - nodes[node]) / (nodes[node + 1] - nodes[node])


@compiled
def _interpolate(
    nodes: Floats, left: Ints, share: Floats, starts: Ints, tables: Floats, group: Ints
) -> Floats:
    out = np.empty((len(share), tables.shape[2]))
    for i in range(len(group)):
        table = tables[group[i]]
        for j in range(starts[i], starts[i + 1]):
            node, over = _place(nodes, left, share[j])
            for k in range(out.shape[1]):
                out[j, k] = table[node, k] * (1 - over) + table[node + 1, k] * over
    return out


@compiled
def _add_visits(
    out: Floats,
    nodes: Floats,
    left: Ints,
    share: Floats,
    value: Floats,
    starts: Ints,
    design: Floats,
    weight: Floats,
    group: Ints,
) -> None:
    width = design.shape[1]
    for i in range(len(weight)):
        own = group[i]
        for j in range(starts[i], starts[i + 1]):
            node, over = _place(nodes, left, share[j])
            for p in range(width):
                after = weight[i] * design[i, p] * over
                before = weight[i] * design[i, p] - after
                for q in range(width + 1):
                    term = design[i, q] if q < width else value[j]
                    out[own, node, p, q] += before * term
                    out[own, node + 1, p, q] += after * term


@compiled
def _add_pairs(
    out: Floats,
    nodes: Floats,
    left: Ints,
    share: Floats,
    value: Floats,
    starts: Ints,
    design: Floats,
    weight: Floats,
    group: Ints,
    mean: Floats,
) -> None:
    """Pair each visit with the subject's earlier ones, which are held merged by node.

    A dense subject then costs by the nodes that it touches and not by the square of its visits.
    """
    touched = np.empty(len(nodes), np.int64)
    mass, total = np.empty(len(nodes)), np.empty(len(nodes))
    for i in range(len(weight)):
        if weight[i] == 0:
            continue
        own, held = group[i], 0
        for j in range(starts[i], starts[i + 1]):
            node, over = _place(nodes, left, share[j])
            residual = value[j]
            for p in range(design.shape[1]):
                residual -= design[i, p] * (mean[node, p] * (1 - over) + mean[node + 1, p] * over)
            after = weight[i] * over
            before = weight[i] - after
            for k in range(held):
                other, count, product = touched[k], mass[k], total[k] * residual
                out[own, node, other, 0] += before * count
                out[own, node, other, 1] += before * product
                out[own, node + 1, other, 0] += after * count
                out[own, node + 1, other, 1] += after * product
            last = touched[held - 1] if held else -1
            for fresh in range(max(node, last + 1), node + 2):
                touched[held], mass[held], total[held] = fresh, 0.0, 0.0
                held += 1
            mass[held - 2] += 1 - over
            total[held - 2] += (1 - over) * residual
            mass[held - 1] += over
            total[held - 1] += over * residual
