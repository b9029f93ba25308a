import onnx
import pytest
import skops.io

from harness.applicants import SPEC
from ifac import load
from ifac.core.spec import parse_spec
from ifac.workflows.fit import fit
from tests.ifac.base_model.owners import FEATURES, customers

NOW = customers()


@pytest.fixture
def around(tmp_path):
    """Saves a model, fits around it, and returns the model from its folder, with the notes."""

    def around(theirs, name="m.skops", frame=NOW, changes=None, **settings):
        path = tmp_path / name
        if name.endswith(".skops"):
            skops.io.dump(theirs, path)
        elif isinstance(theirs, onnx.ModelProto | bytes):
            path.write_bytes(theirs if isinstance(theirs, bytes) else theirs.SerializeToString())
        else:
            getattr(theirs, "booster_", theirs).save_model(str(path))
        base = {"kind": "file", "path": path} | settings
        spec = (
            SPEC
            | {"features": FEATURES, "model": base, "policy": {"coverage": 0.7}}
            | (changes or {})
        )
        model, notes = fit(frame, parse_spec(spec))
        model.save(tmp_path / "model")
        path.unlink()
        return load(tmp_path / "model"), " ".join(notes)

    return around
