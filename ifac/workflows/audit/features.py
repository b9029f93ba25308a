"""Which features carry a gap, and which can stand in for a sensitive value."""

import math

import numpy as np
from sklearn.linear_model import Ridge

from ifac.core.arrays import Array
from ifac.core.rates import LEAST_ROWS
from ifac.reference.basis import linear_basis
from ifac.workflows.audit.results import GapParts, Proxy
from ifac.workflows.audit.treatment import Regressions
from ifac.workflows.group_sums import Groups

#: A feature is a proxy from this area under the ROC curve up, if it is surely above `LEAST_AUC`.
PROXY_AUC, LEAST_AUC = 0.65, 0.6
#: A gap of fewer standard errors is not divided, since its shares would be noise.
STANDARD_ERRORS = 4
MAX_ROWS = 30_000


def features_behind(sample: Regressions, alone: list[Groups]) -> tuple[list[GapParts], list[Proxy]]:
    """For each value of these sensitive columns, against its reference value."""
    effects, gaps, proxies = _effects(sample), [], []
    for groups in alone:
        if groups.reference is None:
            continue
        chances = np.column_stack([sample.chances(groups, at) for at in range(len(groups.names))])
        # A group's mean of any figure is its column of weights times that figure.
        inverse = np.linalg.inv(chances.T @ chances + 1e-6 * np.eye(len(groups.names)))
        weights, enough = chances @ inverse, 1 / inverse.diagonal() >= LEAST_ROWS - 1e-3
        for at in np.flatnonzero(enough & enough[groups.reference]).tolist():
            if at != groups.reference:
                names = groups.columns[0], groups.names[at]
                own, reference = weights[:, at], weights[:, groups.reference]
                gaps += _gap_parts(sample, effects, own - reference, *names)
                proxies += _proxies(sample, own, reference, *names)
    return gaps, sorted(proxies, key=lambda proxy: -proxy.auc)


def _effects(sample: Regressions) -> Array:
    """By person and column, its part in a linear regression of the outcome on all columns."""
    rows, columns = sample.rows, range(len(sample.schema.columns))
    basis = linear_basis(rows, sample.schema, columns)
    matrix = basis.in_blocks(rows)
    weights = Ridge().fit(matrix[:MAX_ROWS].astype(float), sample.outcome[:MAX_ROWS]).coef_
    by_column = np.zeros((basis.width, len(columns)), np.float32)
    for marks in basis.marks:
        by_column[list(marks.places), marks.column] = weights[list(marks.places)]
    for scale in basis.scales:
        by_column[scale.place, scale.column] = weights[scale.place]
    effects: Array = matrix @ by_column
    return effects


def _gap_parts(
    sample: Regressions, effects: Array, contrast: Array, column: str, value: str
) -> list[GapParts]:
    """The Oaxaca-Blinder decomposition: a column's part is the gap in its mean effect."""
    outcome = sample.outcome - sample.outcome.mean()
    gap = float(contrast @ outcome)
    if abs(gap) <= STANDARD_ERRORS * np.linalg.norm(contrast * outcome):
        return []
    parts = zip(sample.schema.names, (contrast @ effects / gap).tolist(), strict=True)
    shares = {name: round(share, 4) for name, share in sorted(parts, key=lambda each: -each[1])}
    for name in (column, *sample.grouper.probable):
        shares.pop(name, None)
    return [GapParts(column, value, gap, shares, round(1 - sum(shares.values()), 4))]


def _proxies(
    sample: Regressions, own: Array, reference: Array, column: str, value: str
) -> list[Proxy]:
    schema, found = sample.schema, []
    error = math.sqrt((own @ own + reference @ reference) / 12)
    for at in range(len(schema.sensitive), len(schema.columns)):
        feature = schema.columns[at]
        auc = _auc(sample.rows.items[:, at], feature.size, own, reference)
        if auc >= PROXY_AUC and auc - 2 * error > LEAST_AUC:
            found.append(Proxy(feature.name, column, value, round(auc, 4), feature.grounded))
    return found


def _auc(items: Array, size: int, own: Array, reference: Array) -> float:
    """The items are ranked on one half of the people and tried on the other, both ways round."""
    cells = items + size * (np.arange(len(items)) % 2)
    sums = np.array([np.bincount(cells, w, 2 * size) for w in (own, reference)])
    counts = sums.clip(min=1e-12).reshape(2, 2, size)
    shares = counts / counts.sum(axis=2, keepdims=True)
    areas = []
    for half in (0, 1):
        order = np.argsort(shares[0, half] / shares[1, half])
        ours, theirs = shares[:, 1 - half, order]
        areas.append(ours @ (theirs.cumsum() - theirs / 2))
    return float(np.mean(areas))
