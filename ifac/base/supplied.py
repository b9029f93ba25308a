"""Opens a user's own model, converts it, and checks the result against the original."""

import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import xgboost
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ifac.base.boosters import convert_booster
from ifac.base.feeding import as_number
from ifac.base.graphs import convert_graph
from ifac.base.matching import Converted, Matcher, Unstorable, without_nan
from ifac.base.pipelines import convert_pipeline
from ifac.base.runtime import TOLERANCE, Base, Supplied
from ifac.encoding.schema import Rows, Schema
from ifac.errors import IfacError, listed
from ifac.spec import Spec
from ifac.values import Label

#: The stored form is checked on this many rows.
SAMPLE = 2000
#: What skops may build beside its own list. All are data, or compute on it; none runs other code.
TRUSTED = (
    "numpy.dtype",
    "numpy.number",
    "builtins.object",
    "pandas._libs.missing.NAType",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
)


def open_model(path: Path, rows: Rows, schema: Schema, spec: Spec, notes: list[str]) -> Base:
    try:
        return store(_read(path), rows, schema, spec, notes)
    except IfacError as error:
        raise IfacError(f"{path}: {error}") from None


def store(model: Any, rows: Rows, schema: Schema, spec: Spec, notes: list[str]) -> Base:
    """An ONNX graph, an XGBoost classifier or a scikit-learn one, as a base model."""
    match = Matcher(schema, spec, rows.take(slice(None, None, len(rows) // SAMPLE + 1)), notes)
    convert: Callable[[Any, Matcher], Converted] = convert_pipeline
    if isinstance(model, onnx.ModelProto):
        convert = convert_graph
    elif isinstance(model, xgboost.XGBClassifier):
        convert = convert_booster
    try:
        with warnings.catch_warnings(action="ignore"):
            converted = convert(model, match)
            feed = _checked(converted, match)
    except IfacError:
        raise
    except Exception as error:
        # Converters and runtimes raise errors of many kinds, with no common base.
        raise Unstorable(error) from error
    read = {source.column for each in feed.tensors for source in each.numbers + each.coded}
    sensitive = [column.name for at, column in enumerate(schema.sensitive) if at in read]
    if sensitive and not spec.model.use_sensitive:
        notes.append(f"Your model reads the sensitive {listed(sensitive)}, and is given them.")
    backwards = not second_is_favourable(converted.classes, schema, spec.model.score_label)
    return Base(Supplied(feed.tensors, feed.output, backwards), converted.graph)


def scored_label(schema: Schema, score_label: Label | None) -> int | None:
    """1 if `score_label` is the favourable label, 0 if it is the other, None if it is not given."""
    if score_label is None:
        return None
    if (scored := schema.label_spellings.find(score_label)) is None:
        raise IfacError(
            f"spec, model.score_label: {score_label!r} is not one of {listed(schema.labels)}"
        )
    return scored


def _read(path: Path) -> Any:
    if not path.is_file():
        raise IfacError("no such file (model.path)")
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        pickled = file.read(1) == b"\x80"
    if pickled or suffix in (".pkl", ".pickle", ".joblib"):
        raise IfacError(
            "a pickle can run any code, so it is never opened. Where you trust it, convert it: "
            "skops.io.dump(joblib.load(path), 'model.skops')"
        )
    try:
        if suffix == ".onnx":
            return onnx.load_model_from_string(path.read_bytes())
        if suffix in (".json", ".ubj"):
            return _read_booster(path)
        if suffix == ".skops":
            return _read_skops(path)
    except IfacError:
        raise
    except (DecodeError, zipfile.BadZipFile, ValueError, KeyError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise IfacError(f"it cannot be read as a {suffix} model: {cause}") from None
    raise IfacError("the name must end in .onnx, .skops, or XGBoost's .json or .ubj")


def _read_booster(path: Path) -> xgboost.XGBClassifier:
    classifier = xgboost.XGBClassifier()
    try:
        classifier.load_model(path)
    except TypeError:
        raise Unstorable("it is no classifier") from None
    return classifier


def _read_skops(path: Path) -> Any:
    import skops.io

    data = path.read_bytes()
    needed = skops.io.get_untrusted_types(data=data)
    if foreign := [name for name in needed if name not in TRUSTED]:
        raise Unstorable(f"it holds {listed(foreign, 3)}, which could run any code")
    return skops.io.loads(data, trusted=needed)


def second_is_favourable(classes: Sequence[Any], schema: Schema, score_label: Label | None) -> bool:
    if len(classes) != 2:
        raise IfacError(f"the model must have two classes, but has {listed(classes)}")
    stated = scored_label(schema, score_label)
    found = list(map(schema.label_spellings.find, classes))
    if set(found) == {0, 1} and not isinstance(classes[1], int):
        return found[1] == 1
    # Many libraries number the classes, and keep no names.
    if stated is not None:
        return stated == 1
    numbers = [as_number(str(label)) for label in schema.labels]
    if set(numbers) == {as_number(str(each)) for each in classes}:
        return numbers[1] == as_number(str(classes[1]))
    raise IfacError(
        f"the model's classes are {listed(classes)}, and the labels {listed(schema.labels)}. "
        f"Set model.score_label to the label that {classes[1]!r} stands for"
    )


def _checked(converted: Converted, match: Matcher) -> Supplied:
    schema = match.schema

    def stored(rows: Rows) -> Any:
        feed = Supplied(converted.tensors, converted.output, reversed=False)
        return feed.probability(rows, schema, converted.graph)

    complete = match.known(converted.tensors, complete=True)
    # First, since ONNX Runtime checks the indices in a tree, and scikit-learn does not.
    stored(complete)

    def takes_nan(at: int) -> bool:
        values, spellings = complete.values[:20].copy(), complete.spellings[:20].copy()
        values[:, at] = schema.columns[at].encode(None)
        spellings[:, np.equal(schema.spelled, at)] = None
        holed = schema.rows(values, spellings)
        try:
            return bool(np.isfinite(stored(holed) + (converted.original or stored)(holed)).all())
        except ValueError:
            return False

    tensors = tuple(
        without_nan(each, takes_nan) if each.dtype.startswith("float") else without_nan(each)
        for each in converted.tensors
    )
    rows = match.known(tensors)
    ours = stored(rows)
    if not ((ours >= -1e-6) & (ours <= 1 + 1e-6)).all():
        raise Unstorable("its output is not a probability from 0 to 1")
    if converted.original:
        difference = abs(ours - converted.original(rows)).max()
        if not difference <= TOLERANCE:
            raise Unstorable(f"its probabilities would be off by up to {difference:.2g}")
    if len(rows) < len(match.sample):
        refusals = (each for tensor in tensors for each in tensor.refusals(match.sample, schema))
        names = sorted({schema.names[at] for at, refused in refusals if refused.any()})
        match.notes.append(
            f"{1 - len(rows) / len(match.sample):.1%} of the rows go to review, because your model "
            f"cannot take their missing or unknown value in {listed(names)}."
        )
    return Supplied(tensors, converted.output, reversed=False)
