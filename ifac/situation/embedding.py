"""Places rows so that the L1 distance between them is the situation test's distance."""

from ifac.encoding.projection import Layout, Projection
from ifac.encoding.schema import Schema


def embedding(schema: Schema) -> Projection:
    layout = Layout()
    for at in schema.grounded:
        column = schema.columns[at]
        seen = [item not in column.unseen for item in range(column.size)]
        half = column.weight / 2
        if not half:
            continue
        if column.kind == "nominal":
            # The two ends of an axis are as far from each other as from any other axis's ends,
            # so one axis serves two levels: half the width of one-hot coding.
            ranks = [sum(seen[:item]) if seen[item] else 0 for item in range(column.size)]
            layout.marks(at, [rank // 2 for rank in ranks], [half * (-1) ** rank for rank in ranks])
            continue
        if column.high > column.low:
            factor = column.weight / (column.high - column.low)
            if column.kind == "ordinal":
                layout.lookup(at, [*(rank * factor for rank in range(column.missing)), half, half])
            else:
                low, high = column.low, column.high
                layout.scale(at, centre=low, factor=factor, fill=half, low=low, high=high)
        if seen[column.missing]:
            layout.lookup(at, [half * (item == column.missing) for item in range(column.size)])
    return layout.finish()
