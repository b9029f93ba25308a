"""Made-up teams of reviewers, one of whom may refuse one race more often."""

import json

import numpy as np

from ifac_service.store.review_counts import Counted

RACES = {"White": 0.45, "Black": 0.3, "Asian": 0.15, "Other": 0.1}
#: Kinds of case: the recommendation, the stored kind, its share, and how often it is refused.
KINDS = [
    (1, 20, 0.15, 0.2),
    (1, 21, 0.15, 0.3),
    (0, 30, 0.3, 0.55),
    (0, 31, 0.2, 0.65),
    (1, 30, 0.2, 0.4),
]


def team(seed, colleagues, cases, bias=0.0, strictness=0.0):
    """The counts after each step of 10 Black applicants for the reviewer `r0`, up to `cases`.

    Everyone has a strictness of their own, and a mix of cases of their own, as filters give.
    """
    random, size = np.random.default_rng(seed), colleagues + 1
    cells = [(sex, race, kind) for sex in ("Female", "Male") for race in RACES for kind in KINDS]
    black = np.array([race == "Black" for _, race, _ in cells])
    shares = np.array([RACES[race] * kind[2] for _, race, kind in cells])
    mix = shares * np.tile(random.gamma(4, size=(size, len(KINDS))), 2 * len(RACES))
    chance = np.array([kind[3] for *_, kind in cells]) + random.normal(0, 0.04, (size, 1))
    # The biased reviewer is otherwise like the others.
    chance[0] = chance[1:].mean(axis=0) + bias * black if bias else chance[0] + strictness
    stated = [json.dumps({"sex": sex, "race": race}) for sex, race, _ in cells]
    verdicts, refusals = np.zeros((2, size, len(cells)), int)
    for _ in range(cases // 10):
        new = sum(
            random.multinomial(count, mix * part / (mix * part).sum(axis=1, keepdims=True))
            for count, part in ((10, black), (23, ~black))
        )
        verdicts += new
        refusals += random.binomial(new, chance.clip(0, 1))
        yield [
            Counted(
                f"r{who}", stated[at], *cells[at][2][:2], verdicts[who, at], refusals[who, at], 0, 0
            )
            for who, at in np.argwhere(verdicts)
        ]
