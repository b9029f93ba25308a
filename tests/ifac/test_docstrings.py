import doctest

import pytest

from ifac import IFACClassifier, load


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_examples_run_as_they_are_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    # In this order: the second example opens the folder that the first one saves.
    for documented in (IFACClassifier, load):
        tests = doctest.DocTestFinder().find(documented, globs={})
        results = [runner.run(test) for test in tests]
        assert sum(result.attempted for result in results) > 0
        assert sum(result.failed for result in results) == 0
