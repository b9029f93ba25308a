"""The spec's page names every key, and its examples fit."""

import re
import tomllib

from harness.applicants import SPEC, fitted
from harness.machine import ROOT
from ifac.core import spec

PAGE = (ROOT / "docs/spec.md").read_text()


def test_every_key_is_on_the_page():
    keys = {key for table in spec.Table.__subclasses__() for key in table.model_fields}
    assert keys - set(re.findall(r"`\[?(\w+)[`.\]]", PAGE)) == set()


def test_the_examples_fit():
    first, _, experts = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", PAGE, re.S))
    assert first.keys() == SPEC.keys() - {"model", "policy"}
    (added,) = (rule for rule in fitted(**first, **experts).rules if rule.source != "mined")
    assert added.conditions == experts["rules"]["add"][0]["conditions"]
