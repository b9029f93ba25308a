"""Exact nearest neighbours by L1 distance on FAISS, in the reference group and in another.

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
    """An index of distinct points, each on one side. Side 0 is the reference group's."""

    index: faiss.IndexIVFFlat
    #: The lower and then the upper corner of each box, and the side that it is on.
    corners: Array
    box_side: Array
    #: The number of rows at each point, then 0 for FAISS's -1, which means no point.
    rows: Array

    @classmethod
    def build(cls, points: Array, side: Array, rows: Array) -> NeighbourSearch:
        """Indexes the points, given each one's side and the number of training rows at it."""
        sides = (np.flatnonzero(side == each) for each in np.unique(side))
        boxes = [box for members in sides for box in _boxes(points, members)]
        width = points.shape[1]
        corners = np.array(
            [np.r_[points[box].min(axis=0), points[box].max(axis=0)] for box in boxes]
        )
        lists = np.empty(len(points), np.int64)
        for number, box in enumerate(boxes):
            lists[box] = number
        centres = faiss.IndexFlat(width, faiss.METRIC_L1)
        centres.add(corners.reshape(len(boxes), 2, width).mean(axis=1))
        index = faiss.IndexIVFFlat(centres, width, len(boxes), faiss.METRIC_L1)
        index.add_core(len(points), faiss.swig_ptr(points), None, faiss.swig_ptr(lists))
        return cls(index, corners, side[[box[0] for box in boxes]], np.append(rows, 0))

    def nearest(self, queries: Array, others: Array, k: int) -> list[NeighbourBatch]:
        """The points that hold each row's `k` nearest on side 0, and on its `others` sides.

        In the batches, query `2i` is row `i` on side 0, and query `2i + 1` is row `i` on the
        others. Each is in exactly one batch. Sides with under `k` rows give all that they have.
        """
        bounds = self._bounds(queries).repeat(2, axis=0)
        bounds[0::2, self.box_side != 0] = np.inf
        bounds[1::2][~others[:, self.box_side]] = np.inf
        # The one side that each query searches, or -1 for several.
        side = np.zeros(len(bounds), int)
        side[1::2] = np.where(others.sum(axis=1) == 1, others.argmax(axis=1), -1)
        queries = queries.repeat(2, axis=0)
        lists = bounds.argsort(axis=1)
        bounds.sort(axis=1)
        lists[bounds == np.inf] = -1
        points, distances = self._scan(queries, lists[:, :FIRST_BOXES], k)
        radius = self._kth(points, distances, k)
        # The margin covers ties and the rounding of 32-bit sums.
        within = bounds <= radius * 1.0001 + self._margin
        lists = np.where(within, lists, -1)[:, : within.sum(axis=1).max()]
        found: list[NeighbourBatch] = []
        # Ties may run past the k-th point. Queries whose last point still ties go deeper.
        waiting, depth = np.arange(len(queries)), k + 6
        while len(waiting):
            points, distances = self._search(queries[waiting], lists[waiting], side[waiting], depth)
            beyond = distances - self._kth(points, distances, k)
            nearer, tied = beyond < -TIE, abs(beyond) <= TIE
            rows = self.rows[points]
            share = (k - (rows * nearer).sum(axis=1)) / np.maximum((rows * tied).sum(axis=1), 1)
            shares = nearer + tied * share[:, None]
            if not (more := tied[:, -1]).any():
                return [*found, NeighbourBatch(waiting, points, distances, shares)]
            found.append(
                NeighbourBatch(waiting[~more], points[~more], distances[~more], shares[~more])
            )
            waiting, depth = waiting[more], depth * 4
        return found

    def points_on(self, side: int) -> Array:
        """The numbers of one side's points."""
        boxes = np.flatnonzero(self.box_side == side).tolist()
        ids = (get_invlist(self.index.invlists, box)[0] for box in boxes)
        return np.concatenate([np.empty(0, np.int64), *ids])

    def _bounds(self, queries: Array) -> Array:
        """The distance to each box, which is half of what its two corners add to its own size."""
        doubled = np.concatenate((queries, queries), axis=1)
        with _one_thread():
            to_corners: Array = faiss.pairwise_distances(doubled, self.corners, faiss.METRIC_L1)
        bounds: Array = (to_corners - self._sizes) / 2
        return bounds

    def _search(self, queries: Array, lists: Array, side: Array, depth: int) -> tuple[Array, Array]:
        """The way that a query takes depends on it alone, and so not on its batch."""
        work = self._counts[lists].sum(axis=1)
        if work.max() <= MANY_POINTS or depth > 64:
            return self._scan(queries, lists, depth)
        points = np.empty((len(queries), depth), np.int64)
        distances, sure = np.empty(points.shape, np.float32), np.zeros(len(queries), bool)
        for each, prefilter in self._prefilters.items():
            at = (side == each) & (work > max(MANY_POINTS, len(prefilter.ids) / 4))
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
    def _prefilters(self) -> dict[int, HammingPrefilter]:
        """For each side that is large enough to need one."""
        points = self.index.reconstruct_n(0, self.index.ntotal)
        prefilters = {}
        for side in np.unique(self.box_side).tolist():
            if len(ids := self.points_on(side)) > MANY_POINTS:
                prefilters[side] = HammingPrefilter.build(ids, points[ids])
        return prefilters

    @cached_property
    def _sizes(self) -> Array:
        lower, upper = np.split(self.corners, 2, axis=1)
        sizes: Array = (upper - lower).sum(axis=1)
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
