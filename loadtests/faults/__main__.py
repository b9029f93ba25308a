"""python -m loadtests.faults [SCENARIO ...]

Prints what each fault cost. The exit status is 1 if one lost a decision or held an answer too long.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import SkipTest

from harness.applicants import fitted
from harness.postgres import Postgres
from loadtests.faults import SCENARIOS
from loadtests.faults.drill import LONGEST_WAIT, run


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(SCENARIOS):
        sys.exit(f"There is no {', '.join(unknown)}. Choose from {', '.join(SCENARIOS)}.")
    print("| Scenario | Answered | Lost | Longest wait, s | Recovery, s | Alerts |")
    print("| --- " * 6 + "|")
    failed = False
    with tempfile.TemporaryDirectory() as name, closing(Postgres()) as postgres:
        fitted().save(model := Path(name, "model"))
        for scenario in sys.argv[1:] or SCENARIOS:
            (folder := Path(name, scenario)).mkdir()
            try:
                result = run(SCENARIOS[scenario], folder, model, postgres, watched=True)
            except SkipTest as skipped:
                print(f"| {scenario} | not run: {skipped} | | | | |", flush=True)
                continue
            failed |= result.lost > 0 or result.longest_wait >= LONGEST_WAIT
            print(
                f"| {scenario} | {result.answered:,} | {result.lost} | {result.longest_wait:.1f} "
                f"| {result.recovery:.1f} | {', '.join(result.alerts) or 'none'} |",
                flush=True,
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
