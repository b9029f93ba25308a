from typing import get_args

from ifac.core.spec import PolicySpec
from ifac.policy.kinds import KINDS


def test_the_spec_takes_exactly_the_kinds_in_the_table():
    assert set(get_args(PolicySpec.model_fields["kind"].annotation)) == set(KINDS)
