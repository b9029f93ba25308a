"""Converts a fitted estimator with scikit-learn's interface, through any wrappers and ensembles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from xgboost import XGBClassifier

from ifac.base_model.convert.alignment import Aligner, ConvertedModel
from ifac.base_model.convert.calibrators import add_calibrator
from ifac.base_model.convert.classifiers import add_classifier, native_categories
from ifac.base_model.convert.errors import ConversionError
from ifac.base_model.convert.onnx_builder import OUTPUT, OnnxBuilder
from ifac.base_model.convert.pipeline_inputs import PipelineInputs
from ifac.base_model.wrappers import flatten, input_names
from ifac.data.encoding.schema import Rows


def convert_estimator(estimator: Any, aligner: Aligner, *, sparse: bool = False) -> ConvertedModel:
    """Converts a fitted pipeline or classifier. `sparse` says that its owner's table is so."""
    first, last = flatten(estimator)[0], flatten(estimator)[-1]
    if isinstance(last, VotingClassifier) and last.voting == "hard":
        raise ConversionError("hard voting gives no probability; fit it with voting='soft'")
    if not hasattr(last, "predict_proba") or not hasattr(last, "classes_"):
        raise ConversionError(f"{type(last).__name__} is no fitted classifier with predict_proba")
    names = input_names(estimator) or aligner.input_names(_width(first))
    builder = OnnxBuilder()
    inputs = PipelineInputs(builder, aligner, names)
    probability = _Converter(builder, inputs, aligner, sparse).score([], estimator, raw=False)

    def table(rows: Rows) -> pd.DataFrame:
        dense = inputs.table(rows)
        return dense.mask(dense == 0) if sparse else dense

    classes = np.asarray(last.classes_).tolist()
    return ConvertedModel(
        builder.finish(probability),
        tuple(inputs.tensors),
        OUTPUT,
        classes,
        lambda rows: np.asarray(estimator.predict_proba(table(rows)))[:, -1],
        (lambda rows: np.ravel(estimator.predict(table(rows))) == classes[-1])
        if hasattr(estimator, "predict")
        else None,
    )


@dataclass(frozen=True)
class _Converter:
    builder: OnnxBuilder
    inputs: PipelineInputs
    aligner: Aligner
    sparse: bool

    def score(self, before: list[Any], estimator: Any, *, raw: bool) -> str:
        """Adds the second class's probability or, if `raw`, the `decision_function`.

        `before` holds the steps that an outer pipeline applies first.
        """
        *steps, last = [*before, *flatten(estimator)]
        if isinstance(last, CalibratedClassifierCV):
            folds = [self._calibrated(steps, each) for each in last.calibrated_classifiers_]
            return self._average(folds, np.ones(len(folds)))
        if isinstance(last, VotingClassifier):
            votes = [self.score(steps, each, raw=False) for each in last.estimators_]
            return self._average(votes, last._weights_not_none or np.ones(len(votes)))
        if isinstance(last, StackingClassifier):
            return self._stacked(steps, last, raw)
        return self._classifier(steps, last, raw)

    def _calibrated(self, steps: list[Any], fold: Any) -> str:
        raw = hasattr(fold.estimator, "decision_function")
        score = self.score(steps, fold.estimator, raw=raw)
        return add_calibrator(self.builder, fold.calibrators[0], score, raw=raw)

    def _average(self, scores: list[str], weights: Any) -> str:
        joined = self.builder.op("Concat", *scores, axis=1)
        return self.builder.weighted_sum(joined, np.divide(weights, np.sum(weights)))

    def _stacked(self, steps: list[Any], stack: StackingClassifier, raw: bool) -> str:
        methods = [method for method in stack.stack_method_ if method != "drop"]
        if "predict" in methods:
            raise ConversionError("it stacks a classifier that gives no scores")
        scores = [
            self.score(steps, member, raw=method == "decision_function")
            for member, method in zip(stack.estimators_, methods, strict=True)
        ]
        passed = [self.inputs.after(steps)] if stack.passthrough else []
        x, final = self.builder.op("Concat", *scores, *passed, axis=1), stack.final_estimator_
        return add_classifier(self.builder, final, x, raw=raw, sparse=False, coded=False)

    def _classifier(self, steps: list[Any], classifier: Any, raw: bool) -> str:
        is_xgboost = isinstance(classifier, XGBClassifier)
        if not steps:
            categories = native_categories(classifier, self.inputs.names, self.aligner)
            # XGBoost refuses a category that it was not trained on. The others take it for missing.
            x = self.inputs.with_codes(categories, takes_unknown=not is_xgboost)
            sparse = self.sparse
        else:
            _refuse_pandas_categories(classifier)
            x = self.inputs.after(steps)
            sparse = is_xgboost and self.inputs.gives_sparse(steps)
        return add_classifier(self.builder, classifier, x, raw=raw, sparse=sparse, coded=not steps)


def _width(step: Any) -> int:
    # CatBoost's count is 0 once it has been loaded from a file.
    return int(step.n_features_in_ or len(step.feature_names_))


def _refuse_pandas_categories(classifier: Any) -> None:
    """After another step, only numbers reach the classifier."""
    if isinstance(classifier, XGBClassifier):
        booster = classifier.get_booster()
        named = "c" in (booster.feature_types or ()) and bool(booster.feature_names)
    elif isinstance(classifier, HistGradientBoostingClassifier):
        encoder = (
            classifier._preprocessor and classifier._preprocessor.named_transformers_["encoder"]
        )
        levels = [level for each in getattr(encoder, "categories_", ()) for level in each]
        named = any(isinstance(level, str) for level in levels)
    else:
        named = bool(getattr(getattr(classifier, "booster_", None), "pandas_categorical", None))
    if named:
        raise ConversionError(
            "its classifier takes native categories from an earlier step. Encode them there with "
            "an OrdinalEncoder, or give the classifier the table directly"
        )
