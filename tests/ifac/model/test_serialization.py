import json
import os
import shutil
import stat
import subprocess
import sys

import pytest
import tomli_w

from harness.applicants import SPEC, applicants, fitted
from ifac import IfacError, load
from ifac.model.model_folder import write
from tests.support import ifac


@pytest.fixture
def copy(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def contents(path):
    return {each.name: each.read_bytes() for each in path.iterdir()}


def edit_manifest(path, **changes):
    manifest = path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def test_only_the_owner_can_read_it_whatever_the_umask(model, tmp_path):
    before = os.umask(0)
    try:
        model.save(tmp_path / "model")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o700
    assert {stat.S_IMODE(p.stat().st_mode) for p in (tmp_path / "model").iterdir()} == {0o600}


def test_it_opens_and_decides_without_the_libraries_that_trained_it(model_folder):
    row = applicants(1).iloc[0].to_dict()
    code = (
        "import sys; sys.modules.update(sklearn=None, xgboost=None); import ifac; "
        f"print(ifac.load(sys.argv[1]).explain({row})['reason'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, model_folder], text=True)
    assert printed.strip() == load(model_folder).explain(row)["reason"]


def test_any_damaged_or_missing_file_is_named(copy):
    for name, data in contents(copy).items():
        (copy / name).write_bytes(data[: len(data) // 2])
        with pytest.raises(IfacError, match=f"damaged: {name}"):
            load(copy)
        (copy / name).unlink()
        with pytest.raises(IfacError, match=name):
            load(copy)
        (copy / name).write_bytes(data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3, "files": "of another shape"}, "newer.*Upgrade"),
        ({"version": "loan:00000000"}, "version.*does not match"),
        ({"files": {}}, "damaged"),
        ({"files": {"../manifest.json": "0"}}, "damaged"),
        ({"format": "one"}, "damaged"),
    ],
)
def test_a_wrong_manifest_is_refused(copy, changes, message):
    edit_manifest(copy, **changes)
    with pytest.raises(IfacError, match=message):
        load(copy)


def test_a_model_replaces_a_model_and_leaves_no_scraps(copy):
    other = fitted(model={"kind": "external", "score_column": "score"})
    other.save(copy)
    assert load(copy).version == other.version
    assert not (copy / "base.onnx").exists()
    assert list(copy.parent.iterdir()) == [copy]


@pytest.mark.parametrize("names", [["notes.txt"], ["manifest.json"], ["manifest.json", "a.txt"]])
def test_a_folder_with_other_files_is_never_replaced(model, tmp_path, names):
    for name in names:
        (tmp_path / name).write_text('{"name": "my web app"}')
    with pytest.raises(IfacError, match="not a model's"):
        model.save(tmp_path)
    assert sorted(contents(tmp_path)) == sorted(names)


def test_a_write_that_fails_leaves_the_old_model(model, copy):
    before = contents(copy)
    with pytest.raises(OSError):
        write(model.to_files() | {"no/such/folder": b""}, copy)
    assert contents(copy) == before
    assert list(copy.parent.iterdir()) == [copy]


def test_another_process_fits_the_same_version_and_a_failed_fit_keeps_it(tmp_path):
    data, spec, out = tmp_path / "data.csv", tmp_path / "spec.toml", tmp_path / "model"
    applicants().to_csv(data, index=False)
    spec.write_text(tomli_w.dumps(SPEC))
    command = "fit", data, "--spec", spec, "--out", out, "--set", "model.kind=xgboost"
    printed = ifac(*command, env=os.environ | {"PYTHONHASHSEED": "7"}).stdout
    here = fitted(model=SPEC["model"] | {"kind": "xgboost"})
    assert load(out).version == here.version
    assert here.version in printed
    before = contents(out)
    assert "'wage'" in ifac(*command, "--set", "features.wage.kind=numeric", status=1).stderr
    assert contents(out) == before
