"""Exact nearest neighbours among many features, where boxes rule out almost nothing.

Rounded to a grid and written in unary, two points differ in one bit for each step between them.
FAISS counts those bits quickly, and a true distance falls short of the count by at most what
rounding moved the two points.
"""

from dataclasses import dataclass

import faiss
import numpy as np

from ifac.core.arrays import Array, blocks

BITS = 512
#: Candidates to measure exactly, for each neighbour that is wanted.
CANDIDATES = 12


@dataclass(frozen=True)
class Grid:
    """Evenly spaced steps along each axis, of which there are at most `BITS` in all."""

    low: Array
    step: float
    #: How many steps each axis has.
    steps: Array

    @classmethod
    def over(cls, points: Array) -> Grid:
        """The finest grid that spans the points."""
        low, spans = points.min(axis=0), np.ptp(points, axis=0)
        # A power of two, so that categories of the usual weights lie on the grid.
        step = 2 ** float(np.ceil(np.log2(max(spans.sum(), 1e-6) / BITS)))
        return cls(low, step, (spans // step).astype(int))

    def codes(self, points: Array) -> tuple[Array, Array]:
        """Each point's bits, and how far rounding moved it. Clipping only shortens distances."""
        exact = ((points - self.low) / self.step).clip(0, self.steps)
        rounded = exact.round()
        ranks = np.concatenate([np.arange(count) for count in self.steps])
        bits = np.zeros((len(points), BITS), bool)
        bits[:, : len(ranks)] = rounded.astype(np.int16).repeat(self.steps, axis=1) > ranks
        return np.packbits(bits, axis=1), abs(exact - rounded).sum(axis=1) * self.step


@dataclass(frozen=True)
class HammingPrefilter:
    """Shortlists one side's points by Hamming distance, and measures only those exactly."""

    ids: Array
    points: Array
    grid: Grid
    index: faiss.IndexBinaryFlat
    #: The farthest that rounding moved a point.
    moved: float

    @classmethod
    def build(cls, ids: Array, points: Array) -> HammingPrefilter:
        """Indexes the points. `ids` are the numbers by which `nearest` names them."""
        grid, index, farthest = Grid.over(points), faiss.IndexBinaryFlat(BITS), 0.0
        for block in blocks(len(points), 8192):
            codes, moved = grid.codes(points[block])
            index.add(codes)
            farthest = max(farthest, float(moved.max()))
        return cls(ids, points, grid, index, farthest)

    def nearest(self, queries: Array, depth: int) -> tuple[Array, Array, Array]:
        """Each query's points and distances, and whether no other point can be nearer."""
        codes, moved = self.grid.codes(queries)
        steps, candidates = self.index.search(codes, min(CANDIDATES * depth, len(self.ids)))
        offsets = self.points[candidates]
        offsets -= queries[:, None]
        distances = np.abs(offsets, out=offsets).sum(axis=2)
        order = distances.argsort(axis=1)[:, :depth]
        distances = np.take_along_axis(distances, order, axis=1)
        others = steps[:, -1] * self.grid.step - moved - self.moved
        points = self.ids[np.take_along_axis(candidates, order, axis=1)]
        return points, distances, distances[:, -1] * 1.0001 < others
