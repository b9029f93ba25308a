"""Checks that the base model ranks the labels the right way round, and not too well to be true."""

import numpy as np
from scipy.stats import mannwhitneyu

from ifac.core.arrays import Array
from ifac.core.errors import IfacError, listed
from ifac.core.rates import LEAST_ROWS
from ifac.core.spec import Spec
from ifac.data.encoding.schema import Schema

#: From this area under the ROC curve up, a model of people's outcomes is suspect.
NEAR_PERFECT = 0.99


def check_ranking(
    probability: Array, labels: Array, schema: Schema, spec: Spec, notes: list[str]
) -> None:
    """Raises `IfacError` for a user's scores that run backwards, and notes near-perfect ones."""
    good, bad = (probability[(labels == label) & ~np.isnan(probability)] for label in (1, 0))
    if not len(good) or not len(bad):
        return
    test = mannwhitneyu(good, bad, alternative="less", method="asymptotic")
    auc = test.statistic / len(good) / len(bad)
    if test.pvalue < 0.025 and not spec.model.trained:
        raise IfacError(
            f"the scores rank the labels backwards (AUC {auc:.2f} for {schema.labels[1]!r}). Set "
            f"model.score_label to the label whose probability they give: {listed(schema.labels)}"
        )
    if auc >= NEAR_PERFECT and min(len(good), len(bad)) >= LEAST_ROWS:
        own_rows = "" if spec.model.trained else ", or your model was trained on these rows"
        notes.append(
            f"The base model is near perfect (AUC {auc:.3f}), which suggests a leak: features that "
            f"are known only after the decision give away the label, alone or together{own_rows}."
        )
