"""How often the Reviewers page flags a biased reviewer, and how often a fair one.

    python -m loadtests.oversight [--teams N]

The page is looked at after every 10 Black applicants of each reviewer. A fair reviewer counts as
flagged if any look, up to 300 such cases, flags any of their groups.
"""

import argparse
from collections.abc import Iterable

from harness.reviewers import team
from ifac_service.monitoring.oversight import compare
from ifac_service.store.review_counts import Counted


def ever_flagged(looks: Iterable[list[Counted]]) -> set[str]:
    return {each.name for counts in looks for each in compare(counts) if each.flagged}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--teams", type=int, default=300)
    seeds = range(parser.parse_args().teams)
    print("colleagues  30 points, within 100 cases  fair, within 300")
    for colleagues in (1, 2, 4, 9):
        found = sum("r0" in ever_flagged(team(seed, colleagues, 100, 0.3)) for seed in seeds)
        wrong = sum(len(ever_flagged(team(seed, colleagues, 300))) for seed in seeds)
        shares = found / len(seeds), wrong / len(seeds) / (colleagues + 1)
        print(f"{colleagues:10}{shares[0]:29.1%}{shares[1]:18.2%}", flush=True)


if __name__ == "__main__":
    main()
