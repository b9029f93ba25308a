"""The quick scenarios of `python -m loadtests.faults`, without Prometheus."""

import sys

import pytest

from loadtests.faults import SCENARIOS
from loadtests.faults.drill import LONGEST_WAIT, run

#: These need clusters of their own or the right to mount, or differ little from another.
SLOW = {"failover", "sigterm_while_frozen", "upload_that_fills_the_disk"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in SLOW])
def test_no_decision_is_lost_and_every_caller_is_answered(name, tmp_path, model_folder, postgres):
    result = run(SCENARIOS[name], tmp_path, model_folder, postgres)
    assert result.lost == 0 < result.answered
    assert result.longest_wait < LONGEST_WAIT
