"""An operator's worst days, each on a real server under light load."""

from loadtests.faults import databases, intake

SCENARIOS = {scenario.__name__: scenario for scenario in (*databases.SCENARIOS, *intake.SCENARIOS)}
