"""Exact nearest neighbours by L1 distance on FAISS, on two sides at once.

Each side's points are cut into boxes, which are the lists of an inverted file. No point is nearer
than its box, so a first search in the nearest boxes tells which others could hold a neighbour.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import faiss
import numpy as np
from faiss.contrib.inspect_tools import get_invlist

from ifac.core.arrays import Array
from ifac.situation.hamming_prefilter import HammingPrefilter

#: Distances this close are ties.
TIE = 1e-5
#: How many of the nearest boxes the first search scans.
FIRST_BOXES = 2
#: A query tries the Hamming prefilter first if its boxes hold more points than this, and more than
#: a quarter of its side.
MANY_POINTS = 4000


@dataclass(frozen=True)
class NeighbourBatch:
    """The neighbours of some of the queries: points in order of distance, past the last tie."""

    queries: Array
    points: Array
    distances: Array
    #: The share of a place that each row at the point gets: 1 if nearer than the k-th.
    shares: Array


@dataclass(frozen=True)
class NeighbourSearch:
    """An index of the distinct points inside the reference group (side 0) and outside it (1)."""

    index: faiss.IndexIVFFlat
    #: For each side, the lower then the upper corner of each box, padded with far ones.
    corners: Array
    #: The number of rows at each point, then 0 for FAISS's -1, which means no point.
    rows: Array

    @classmethod
    def build(cls, points: Array, side: Array, rows: Array) -> "NeighbourSearch":
        """Indexes the points, given each one's side and the number of training rows at it."""
        sides = [_boxes(points, np.flatnonzero(side == each)) for each in (0, 1)]
        count, width = max(FIRST_BOXES + 1, *map(len, sides)), points.shape[1]
        corners = np.full((2, count, 2 * width), 1e6, np.float32)
        lists = np.empty(len(points), np.int64)
        for each, boxes in enumerate(sides):
            for number, box in enumerate(boxes):
                corners[each, number] = np.r_[points[box].min(axis=0), points[box].max(axis=0)]
                lists[box] = each * count + number
        centres = faiss.IndexFlat(width, faiss.METRIC_L1)
        centres.add(corners.reshape(2 * count, 2, width).mean(axis=1))
        index = faiss.IndexIVFFlat(centres, width, 2 * count, faiss.METRIC_L1)
        index.add_core(len(points), faiss.swig_ptr(points), None, faiss.swig_ptr(lists))
        return cls(index, corners, np.append(rows, 0))

    def nearest(self, queries: Array, k: int) -> list[NeighbourBatch]:
        """The points that hold each query's `k` nearest rows, on both sides.

        In the batches, query `2i` is row `i` on side 0, and query `2i + 1` is row `i` on side 1.
        Each is in exactly one batch.
        """
        bounds = self._bounds(queries)
        queries = queries.repeat(2, axis=0)
        first_list = (np.arange(len(queries)) % 2 * bounds.shape[1])[:, None]
        order = bounds.argsort(axis=1)
        bounds.sort(axis=1)
        lists = order + first_list
        points, distances = self._scan(queries, lists[:, :FIRST_BOXES], k)
        radius = self._kth(points, distances, k)
        # The margin covers ties and the rounding of 32-bit sums.
        within = bounds <= radius * 1.0001 + self._margin
        lists = np.where(within, lists, -1)[:, : within.sum(axis=1).max()]
        found: list[NeighbourBatch] = []
        # Ties may run past the k-th point. Queries whose last point still ties go deeper.
        waiting, depth = np.arange(len(queries)), k + 6
        while len(waiting):
            points, distances = self._search(queries[waiting], lists[waiting], depth)
            beyond = distances - self._kth(points, distances, k)
            nearer, tied = beyond < -TIE, abs(beyond) <= TIE
            rows = self.rows[points]
            share = (k - (rows * nearer).sum(axis=1)) / (rows * tied).sum(axis=1)
            shares = nearer + tied * share[:, None]
            if not (more := tied[:, -1]).any():
                return [*found, NeighbourBatch(waiting, points, distances, shares)]
            found.append(
                NeighbourBatch(waiting[~more], points[~more], distances[~more], shares[~more])
            )
            waiting, depth = waiting[more], depth * 4
        return found

    def _bounds(self, queries: Array) -> Array:
        """The distance to each box, which is half of what its two corners add to its own size."""
        corners = self.corners.reshape(-1, self.corners.shape[2])
        doubled = np.concatenate((queries, queries), axis=1)
        with _one_thread():
            to_corners: Array = faiss.pairwise_distances(doubled, corners, faiss.METRIC_L1)
        bounds: Array = (to_corners - self._sizes) / 2
        return bounds.reshape(2 * len(queries), -1)

    def _search(self, queries: Array, lists: Array, depth: int) -> tuple[Array, Array]:
        """The way that a query takes depends on it alone, and so not on its batch."""
        work = self._counts[lists].sum(axis=1)
        if work.max() <= MANY_POINTS or depth > 64:
            return self._scan(queries, lists, depth)
        points = np.empty((len(queries), depth), np.int64)
        distances, sure = np.empty(points.shape, np.float32), np.zeros(len(queries), bool)
        for side, prefilter in enumerate(self._prefilters):
            at = lists[:, 0] // self.corners.shape[1] == side
            at &= work > max(MANY_POINTS, len(prefilter.ids) / 4)
            if at.any():
                with _one_thread():
                    points[at], distances[at], sure[at] = prefilter.nearest(queries[at], depth)
        if not sure.all():
            points[~sure], distances[~sure] = self._scan(queries[~sure], lists[~sure], depth)
        return points, distances

    def _scan(self, queries: Array, lists: Array, depth: int) -> tuple[Array, Array]:
        lists = np.ascontiguousarray(lists)
        points = np.empty((len(queries), depth), np.int64)
        distances = np.empty(points.shape, np.float32)
        unused = np.zeros(lists.shape, np.float32)
        settings = faiss.SearchParametersIVF()
        settings.nprobe = lists.shape[1]
        buffers = map(faiss.swig_ptr, (lists, unused, distances, points))
        # The plain method reads nprobe from the index, which threads share.
        self.index.search_preassigned_c(
            len(queries), faiss.swig_ptr(queries), depth, *buffers, False, settings
        )
        return points, distances

    def _kth(self, points: Array, distances: Array, k: int) -> Array:
        """The distance of the k-th row, or a vast one if the points hold fewer."""
        enough = self.rows[points].cumsum(axis=1) >= k
        kth: Array = np.where(enough, distances, np.float32(1e30)).min(axis=1, keepdims=True)
        return kth

    @cached_property
    def _counts(self) -> Array:
        """The number of points in each box, then 0 for -1, which means no box."""
        return np.array([*map(self.index.get_list_size, range(self.index.nlist)), 0])

    @cached_property
    def _prefilters(self) -> list[HammingPrefilter]:
        points = self.index.reconstruct_n(0, self.index.ntotal)
        prefilters = []
        for boxes in np.arange(self.index.nlist).reshape(2, -1).tolist():
            ids = np.concatenate([get_invlist(self.index.invlists, box)[0] for box in boxes])
            prefilters.append(HammingPrefilter.build(ids, points[ids]))
        return prefilters

    @cached_property
    def _sizes(self) -> Array:
        lower, upper = np.split(self.corners, 2, axis=2)
        sizes: Array = (upper - lower).sum(axis=2).ravel()
        return sizes

    @cached_property
    def _margin(self) -> float:
        return 2 * TIE + 1e-5 * float(self._sizes.max())


@contextmanager
def _one_thread() -> Iterator[None]:
    """Callers run blocks in parallel; OpenMP's threads would only spin beside them."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


def _boxes(points: Array, members: Array) -> list[Array]:
    """Halves the points along their most spread-out axis until the boxes are small."""
    size = max(48, 1.2 * len(members) ** 0.5)
    boxes, waiting = [], [members]
    while waiting:
        box = waiting.pop()
        offsets = points[box] - points[box].mean(axis=0)
        above = offsets[:, abs(offsets).sum(axis=0).argmax()] > 0
        if len(box) <= size or above.all() or not above.any():
            boxes.append(box)
        else:
            waiting += [box[above], box[~above]]
    return boxes
