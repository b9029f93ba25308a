"""The rule list of `matched`, against a search that tries every candidate at every step."""

import math
from itertools import combinations, product

import numpy as np
import pytest

from ifac.core.spec import parse_spec
from ifac.data.encoding.learning import learn_schema
from ifac.rules.penalty_mining import UNIT
from ifac.rules.rule_list import build_rule_list
from tests.ifac.tables import random_table


def choices(options, least, most):
    """Every way to take one option each from some of the columns."""
    for count in range(least, most + 1):
        for columns in combinations(options, count):
            yield from (
                dict(zip(columns, each, strict=True))
                for each in product(*map(options.get, columns))
            )


def candidates(items, schema, settings):
    """Each group with each set of conditions that is frequent in it, and a mask of their rows."""

    def mask(pairs):
        return np.all([items[:, at] == item for at, item in pairs.items()], axis=0)

    columns = dict(enumerate(schema.columns))
    values = {at: range(columns[at].missing) for at in range(len(schema.sensitive))}
    levels = {at: set(items[:, at].tolist()) - {columns[at].other} for at in schema.grounded}
    for group in choices(values, 1, len(values)):
        if all(item == schema.reference[at] for at, item in group.items()):
            continue
        least = max(settings.min_cases, settings.min_support * mask(group).sum() - 1e-9)
        for conditions in choices(levels, 0, settings.max_conditions):
            if (rows := mask(group | conditions)).sum() >= least:
                yield group, conditions, rows


def gain(penalties, min_cases):
    """Rows × penalty², or 0 for a candidate that does not qualify."""
    if len(penalties) < min_cases:
        return 0
    error = penalties.std(ddof=1) / math.sqrt(len(penalties)) if len(penalties) > 1 else 0
    sure = penalties.mean() - 4 * error >= math.log(1.25)
    return len(penalties) * penalties.mean() ** 2 if sure else 0


@pytest.mark.parametrize("seed", range(18))
def test_each_rule_is_the_best_on_the_rows_that_are_left_and_none_is_missed(seed):
    frame, keys = random_table(seed, 900, ["nominal", "integer", "ordinal"], method="matched")
    spec, random = parse_spec(keys), np.random.default_rng(seed)
    schema = learn_schema(frame, spec, ("no", "yes"), [])
    items = schema.encode_frame(frame)[0].items
    penalty = random.normal(0, 0.3, len(frame))
    for _ in range(4):
        harmed = (frame.s0 == "b") & (frame.f0 == random.choice(list("pqrs")))
        penalty += random.uniform(0.6, 1.5) * (
            harmed & (random.random() < 0.5 or frame.f2 != "low")
        )
    penalty = np.where(random.random(len(frame)) < 0.1, np.nan, (penalty / UNIT).round() * UNIT)
    rules = build_rule_list(items, frame.score.to_numpy() > 0.5, penalty, schema, spec, []).rules

    items, penalty = items[~np.isnan(penalty)], penalty[~np.isnan(penalty)]
    every = {
        frozenset(
            (schema.names[at], schema.columns[at].item_name(item))
            for at, item in (group | conditions).items()
        ): rows
        for group, conditions, rows in candidates(items, schema, spec.rules)
    }
    free = np.ones(len(items), bool)

    def best_gain():
        return max(gain(penalty[rows & free], spec.rules.min_cases) for rows in every.values())

    assert rules
    for rule in rules:
        under = every[frozenset((rule.group | rule.conditions).items())] & free
        assert 0 < gain(penalty[under], spec.rules.min_cases) == pytest.approx(best_gain())
        assert rule.odds_ratio == pytest.approx(math.exp(-penalty[under].mean()), abs=1e-6)
        free &= ~under
    assert best_gain() == 0
