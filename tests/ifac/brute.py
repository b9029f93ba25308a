"""The paper's method, written out plainly and slowly. It shares no code with `ifac`.

It takes a table with the columns `split`, `score` and `y` (`yes` is favourable), and a spec as a
dictionary. None is the only missing value.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.stats import norm

POOL = object()


def exact(share):
    return Fraction(str(share))


def subsets(items, least, most):
    return [frozenset(s) for n in range(least, most + 1) for s in combinations(items, n)]


class Method:
    def __init__(self, rows, spec):
        self.index(rows, spec)
        self.rules = self.mine([row for row in rows if row["split"] == "rules"])
        self.calibrate([self.check(row) for row in rows if row["split"] == "calibration"])

    def index(self, rows, spec):
        self.spec, self.sensitive = spec, spec["sensitive"]
        self.features = spec["features"]
        self.grounded = [n for n, f in self.features.items() if f.get("grounded", True)]
        self.reference = frozenset(spec["reference"].items())
        self.train = [row for row in rows if row["split"] == "train"]
        self.had = {name: Counter(row[name] for row in self.train) for name in self.features}
        self.people = {self.identity(row) for row in self.train}
        self.edges, self.ranges, self.kept = {}, {}, {}
        for name, feature in self.features.items():
            self.learn(name, feature)
        self.neighbours = [r for r in self.train if r["y"] is not None and self.discloses(r)]
        self.is_reference = np.array([self.identity(r) == self.reference for r in self.neighbours])
        self.is_favourable = np.array([row["y"] == "yes" for row in self.neighbours])
        self.columns = {
            name: np.array([self.position(name, row[name]) for row in self.neighbours])
            for name in self.grounded
        }

    def learn(self, name, feature):
        values = [row[name] for row in self.train if row[name] is not None]
        if feature["kind"] == "numeric":
            quintiles = {round(float(q), 9) for q in np.percentile(values, [20, 40, 60, 80])}
            self.edges[name] = feature.get("bins", sorted(quintiles))
            low, high = np.percentile(values, [1, 99])
            self.ranges[name] = (low, high) if low < high else (min(values), max(values))
        elif feature["kind"] == "nominal":
            self.kept[name] = sorted(set(values), key=lambda v: (-self.had[name][v], v))[:64]

    def identity(self, row):
        return frozenset((name, row[name]) for name in self.sensitive if row[name] is not None)

    def discloses(self, row):
        return len(self.identity(row)) == len(self.sensitive)

    def item(self, name, value):
        if value is None:
            return None
        if name in self.kept:
            return value if value in self.kept[name] else POOL
        if name not in self.edges:
            return value
        edges = self.edges[name]
        if value <= edges[0]:
            return f"<= {edges[0]:.12g}"
        if value > edges[-1]:
            return f"> {edges[-1]:.12g}"
        left, right = max(e for e in edges if e < value), min(e for e in edges if e >= value)
        return f"({left:.12g}, {right:.12g}]"

    def items(self, row):
        items = ((name, self.item(name, row[name])) for name in self.grounded)
        return frozenset(item for item in items if item[1] is not POOL)

    def unseen(self, row):
        for name, had in self.had.items():
            pooled = name in self.kept and len(set(had) - {None}) > 64
            if row[name] not in had and (row[name] is None or not (pooled or name in self.edges)):
                return True
        return not any(self.identity(row) <= person for person in self.people)

    def predict(self, row):
        cutoff, p = exact(self.spec["model"]["cutoff"]), exact(row["score"])
        q = p * (1 - cutoff) / (p * (1 - cutoff) + (1 - p) * cutoff)
        return "yes" if p > cutoff else "no", max(q, 1 - q)

    def mine(self, rows):
        settings = self.spec["rules"]
        rows = [row for row in rows if self.discloses(row) and not self.unseen(row)]
        met = [subsets(self.items(row), 0, settings["max_conditions"]) for row in rows]
        groups = {g for row in rows for g in subsets(self.identity(row), 1, len(self.sensitive))}
        predictions = [self.predict(row)[0] for row in rows]
        rules = {}
        for group in groups:
            if group < self.reference:
                continue
            prediction = "yes" if group == self.reference else "no"
            counts = {}
            for row, itemsets, predicted in zip(rows, met, predictions, strict=True):
                outside = 0 if group <= self.identity(row) else 2
                for itemset in itemsets:
                    tally = counts.setdefault(itemset, [0, 0, 0, 0])
                    tally[outside] += 1
                    tally[outside + 1] += predicted == prediction
            size = counts[frozenset()][0]
            kept = {s: c for s, c in counts.items() if self.passes(*c, size, settings)}
            for itemset, tally in kept.items():
                if not any(other < itemset for other in kept):
                    rules[group, itemset, prediction] = tuple(tally)
        return rules

    @staticmethod
    def passes(cases, hits, other_cases, other_hits, size, settings):
        if (
            min(cases, other_cases) < settings["min_cases"]
            or Fraction(hits, size) < exact(settings["min_support"])
            or Fraction(hits, cases) < exact(settings["min_confidence"])
            or Fraction(other_hits, other_cases) >= Fraction(1, 2)
        ):
            return False
        pooled = (hits + other_hits) / (cases + other_cases)
        error = math.sqrt(pooled * (1 - pooled) * (1 / cases + 1 / other_cases))
        z = (hits / cases - other_hits / other_cases) / error
        return 2 * norm.sf(abs(z)) < settings["alpha"]

    def position(self, name, value):
        """A nominal level's number, or a place from 0 to 1 that is NaN if it is missing."""
        if name in self.kept:
            return [*self.kept[name], None, POOL].index(self.item(name, value))
        if value is None:
            return math.nan
        if name in self.ranges:
            low, high = self.ranges[name]
            return (min(max(value, low), high) - low) / (high - low) if low < high else 0.5
        levels = self.features[name]["levels"]
        return levels.index(value) / (len(levels) - 1)

    def distances(self, row):
        total = np.zeros(len(self.neighbours))
        for name, theirs in self.columns.items():
            mine = self.position(name, row[name])
            if name in self.kept:
                distance = theirs != mine
            else:
                distance = abs(np.nan_to_num(theirs, nan=0.5) - np.nan_to_num(mine, nan=0.5))
                distance += 0.5 * (np.isnan(theirs) != np.isnan(mine))
            total += self.features[name].get("weight", 1) * distance
        return total

    def situation_score(self, row):
        k, distances, rates = self.spec["situation_test"]["k"], self.distances(row), []
        for side in (self.is_reference, ~self.is_reference):
            beyond = distances[side] - np.sort(distances[side])[k - 1]
            nearer = self.is_favourable[side][beyond < -1e-5]
            tied = self.is_favourable[side][abs(beyond) <= 1e-5]
            shared = (k - len(nearer)) * Fraction(int(tied.sum()), len(tied))
            rates.append((int(nearer.sum()) + shared) / k)
        return rates[0] - rates[1]

    def check(self, row):
        if self.unseen(row):
            return None
        prediction, confidence = self.predict(row)
        identity, items = self.identity(row), self.items(row)
        rules = [r for r in self.rules if r[0] <= identity and r[1] <= items and r[2] == prediction]
        score = self.situation_score(row) if rules else None
        threshold = exact(self.spec["situation_test"]["threshold"])
        unfair = bool(rules) and (threshold == 0 or score >= threshold)
        return {
            "prediction": prediction,
            "confidence": confidence,
            "rules": rules,
            "score": score,
            "unfair": unfair,
        }

    def calibrate(self, checked):
        policy = self.spec["policy"]
        budget = math.ceil((1 - exact(policy["coverage"])) * len(checked))
        known = [row for row in checked if row]
        left = budget - (len(checked) - len(known))
        self.flip_below = 0.5
        if policy["kind"] == "standard":
            unfair = [row["confidence"] for row in known if row["unfair"]]
            share = min(math.ceil(budget * exact(policy["unfair_reject_weight"])), len(unfair))
            if budget == 0 or policy["unfair_reject_weight"] == 0:
                self.flip_below = math.inf
            elif share < len(unfair):
                fitting = (c for c in set(unfair) if sum(u >= c for u in unfair) <= share)
                self.flip_below = min(fitting, default=math.inf)
            cap = exact(policy["max_flip_confidence"]) if policy["flips"] else 0.5
            self.flip_below = min(self.flip_below, cap)
            left -= sum(confidence >= self.flip_below for confidence in unfair)
            known = [row for row in known if not row["unfair"]]
        rising = [*sorted(row["confidence"] for row in known), *[math.inf] * (budget + 1)]
        self.keep_from = 0.5 if left <= 0 or policy["kind"] == "full" else rising[left]

    def decide(self, row):
        """The action, the decision and the reason."""
        checked = self.check(row)
        if checked is None and self.spec["policy"]["kind"] == "full":
            return "keep", self.predict(row)[0], "fair_certain"
        if checked is None:
            return "abstain", None, "unseen_value"
        prediction, unfair = checked["prediction"], checked["unfair"]
        if unfair and self.spec["policy"]["kind"] == "standard":
            if checked["confidence"] >= self.flip_below:
                return "abstain", None, "unfair_certain"
            return "flip", {"yes": "no", "no": "yes"}[prediction], "unfair_uncertain"
        if checked["confidence"] >= self.keep_from:
            return "keep", prediction, "unfair_kept" if unfair else "fair_certain"
        return "abstain", None, "unfair_certain" if unfair else "fair_uncertain"
