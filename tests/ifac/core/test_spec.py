import pytest
import tomli_w

from harness.applicants import SPEC
from ifac import IfacError
from ifac.core.spec import read_spec


@pytest.fixture
def path(tmp_path):
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(SPEC), "utf-8-sig")
    return tmp_path / "spec.toml"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.coverge=0.9", "policy: unknown key 'coverge'; did you mean 'coverage'"),
        ("colour=red", "unknown key 'colour'"),
        ("policy.coverage=0", "policy.coverage: .*greater than 0"),
        ("policy.coverage=nan", "policy.coverage"),
        ("model.kind=svm", "model.kind: .*'xgboost'"),
        ("model.kind=file", "needs `path`"),
        ("model.kind=external", "needs `score_column`"),
        ("model={path='mine.onnx'}", "set `kind` to 'file'"),
        ("model.cutoff=1", "model.cutoff"),
        ("features.job.kind=ordinal", "features.job: .*needs `levels`"),
        ("features.income.bins=[3, 1]", "must rise"),
        ("features.job.bins=[1]", "only a numeric feature"),
        ("features.education.levels=['a', 'a ']", "twice"),
        ("features.loan.kind=nominal", "'loan' is named twice"),
        ("features.sex.kind=numeric", "'sex' needs `bins`"),
        ("reference={sex='Male'}", "one value for each sensitive column"),
        ("favourable=[1]", "spec, favourable: "),
        ("situation_test.max_rows=3", "below k"),
        ("target.name=x", "not a table"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(path, override, message):
    with pytest.raises(IfacError, match=message):
        read_spec(path, [override])


def test_bad_toml_is_reported_by_line(path):
    path.write_text("seed = 1\ntarget = loan\n")
    with pytest.raises(IfacError, match="line 2"):
        read_spec(path)


def test_overrides_are_typed_and_may_quote_a_name(path):
    spec = read_spec(path, ["policy.flips=false", 'features."a.b c".kind=numeric', "seed=3"])
    assert (spec.policy.flips, spec.features["a.b c"].kind, spec.seed) == (False, "numeric", 3)


def test_a_model_path_is_relative_to_the_spec(path):
    path.write_text(tomli_w.dumps(SPEC | {"model": {"kind": "file", "path": "mine.onnx"}}))
    assert read_spec(path).model.path == path.parent / "mine.onnx"
