"""Worked examples of each action, which are averages of several rows and so nobody's record."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ifac.core.spec import PolicySpec
from ifac.model.checks import Checks
from ifac.model.explanation import Answer, Explainer
from ifac.policy.checked import Checked
from ifac.policy.thresholds import Policy, Reason
from ifac.rules.rule import ID_LENGTH

#: An average of fewer rows would say too much about each.
LEAST_AVERAGED = 5


@dataclass(frozen=True)
class Example:
    """The answer for an average of similar rows, under the policy with these `settings`."""

    settings: PolicySpec
    group: str
    #: How many rows were averaged.
    rows: int
    answer: Answer


def examples(
    checks: Checks, rows: Checked, settings: PolicySpec, policy: Policy
) -> dict[Reason, Example]:
    """For each reason, the average of the most rows that share a group, prediction and rule.

    They come from the groups that the model approves less often than the reference group, if any.
    Every test that the rows passed is a threshold, so their average gets the same decision.
    """
    reasons = policy.apply(rows).reason
    lead = rows.rules.astype(f"U{ID_LENGTH}")
    keys = {"reason": reasons, "group": rows.group, "prediction": rows.prediction, "rule": lead}
    keys |= {"unfair": rows.unfair, "leaning": policy.leaning(rows)}
    keys["searched"] = ~np.isnan(rows.reference_rate)
    cohorts = pd.DataFrame(keys).groupby(list(keys)).indices.values()
    spec = checks.spec.model_copy(update={"policy": settings})
    explainer = Explainer(replace(checks, spec=spec), policy, "")
    found: dict[Reason, Example] = {}
    shown = _disadvantaged(checks, rows)
    for members in sorted(map(np.asarray, cohorts), key=len, reverse=True):
        reason = Reason(reasons[members[0]])
        if len(members) < LEAST_AVERAGED or reason in (*found, Reason.unseen_value):
            continue
        if shown and rows.group[members[0]] not in shown:
            continue
        cohort = rows.take(members)
        means = {
            # Rounded, so that the mean of rows that stand on a threshold does not slip below it.
            name: getattr(cohort, name).mean(keepdims=True).round(12)
            for name in (
                "probability",
                "confidence",
                "reference_rate",
                "other_rate",
                "as_reference",
            )
        }
        average = replace(cohort.take(slice(1)), rules=lead[members[:1]].astype(object), **means)
        (answer,) = explainer.answers([None], policy.apply(average))
        group = checks.schema.groups[cohort.group[0]]
        found[reason] = Example(settings, group, len(members), answer)
    return found


def _disadvantaged(checks: Checks, rows: Checked) -> set[int]:
    approved = (
        pd.Series(rows.prediction == 1)[rows.prediction >= 0]
        .groupby(rows.group[rows.prediction >= 0])
        .mean()
    )
    lower = approved[approved < approved.get(checks.schema.reference_group, 0)]
    return {group for group in lower.index if group < len(checks.schema.cells)}
