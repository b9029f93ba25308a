"""Places rows so that the L1 distance between them is the situation test's distance."""

from ifac.data.encoding.projection import Projection, ProjectionBuilder
from ifac.data.encoding.schema import Schema


def embedding(schema: Schema) -> Projection:
    """The projection of the legally grounded features, each scaled by its weight."""
    builder = ProjectionBuilder()
    for at in schema.grounded:
        column = schema.columns[at]
        seen = [item not in column.unseen for item in range(column.size)]
        half = column.weight / 2
        if column.weight == 0:
            continue
        if column.kind == "nominal":
            # The two ends of an axis are as far from each other as from any other axis's ends,
            # so one axis serves two levels: half the width of one-hot coding.
            ranks = [sum(seen[:item]) if seen[item] else 0 for item in range(column.size)]
            axes = [rank // 2 for rank in ranks]
            ends = [half if rank % 2 == 0 else -half for rank in ranks]
            builder.marks(at, axes, ends)
            continue
        if column.high > column.low:
            factor = column.weight / (column.high - column.low)
            if column.kind == "ordinal":
                builder.lookup(at, [*(rank * factor for rank in range(column.missing)), half, half])
            else:
                low, high = column.low, column.high
                builder.scale(at, centre=low, factor=factor, fill=half, low=low, high=high)
        if seen[column.missing]:
            # A missing value sits mid-range, and half a weight away on an axis of its own.
            offsets = [half if item == column.missing else 0.0 for item in range(column.size)]
            builder.lookup(at, offsets)
    return builder.finish()
