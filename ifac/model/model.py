"""A fitted model, and the one path by which every row is decided."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ifac.core.rates import LEAST_ROWS, GroupRates
from ifac.core.spec import Spec
from ifac.data.encoding.schema import Rows, Schema
from ifac.data.encoding.series import raise_first_error
from ifac.data.frames import as_pandas
from ifac.model import just_passing, model_folder, reasons, serialization
from ifac.model.baseline import Baseline
from ifac.model.checks import Checks
from ifac.model.explanation import Explainer
from ifac.model.reasons import ReasonFinder, Reasons, stored_model_scorer
from ifac.model.results import as_dict, as_frame, as_record, id_of
from ifac.policy.thresholds import Decisions, Policy
from ifac.rules.rule import Rule


@dataclass(frozen=True)
class Model:
    """A fitted IFAC model, which decides rows and explains its decisions.

    `ifac.load` returns one, and its docstring has an example. A model is immutable.

    Attributes
    ----------
    checks : Checks
        The base model, the rules and the situation test.

    policy : Policy
        Each group's thresholds, which turn what the checks find into keep, flip or abstain.

    baseline : Baseline
        The counts at fit time, with which monitoring compares live decisions.

    just_passing : Rows or None
        A few people who just pass, against whom `reasons` measures a refusal.
    """

    checks: Checks
    policy: Policy
    baseline: Baseline
    just_passing: Rows | None = None

    @property
    def spec(self) -> Spec:
        """The spec that the model was fitted with, its defaults filled in."""
        return self.checks.spec

    @property
    def schema(self) -> Schema:
        """The input columns, labels and groups, as learned from the training rows."""
        return self.checks.schema

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The mined rules and the experts' ones: in the order that they apply, or by slift."""
        return self.checks.index.rules

    @cached_property
    def version(self) -> str:
        """The spec's `name` and a hash of the model folder's content: `income:4f9c1a7e`."""
        return model_folder.read_manifest(self.to_files()).version

    @cached_property
    def optional_columns(self) -> frozenset[str]:
        """The sensitive columns that the base model does not read, and a request may leave out."""
        unread = set(range(len(self.schema.sensitive))) - set(self.checks.base.inputs)
        return frozenset(self.schema.names[at] for at in unread)

    @cached_property
    def public_groups(self) -> list[int]:
        """The groups that may be named to anyone. One of few training rows could point to them."""
        sizes = np.sum(self.baseline.tallies["base"], axis=(1, 2))
        large = [at for at in range(len(self.schema.cells)) if sizes[at] >= LEAST_ROWS]
        return [*large, self.schema.undisclosed_group]

    @cached_property
    def explainer(self) -> Explainer:
        """Turns this model's `Decisions` into answers with explanations."""
        return Explainer(self.checks, self.policy, self.version)

    @cached_property
    def baseline_rates(self) -> dict[str, dict[str, GroupRates]]:
        """The rates at fit time, by stage (see `Baseline.tallies`) and then by group."""
        stages = self.baseline.stages(self.schema.grouping)
        return {name: stage.groups for name, stage in stages.items()}

    def decide_rows(self, rows: Rows, *, parallel: bool = False) -> Decisions:
        """Decides encoded rows: the one path of requests, files and frames.

        `parallel` spreads many rows over all cores, and changes no result.
        """
        return self.policy.apply(
            self.checks.run(rows, parallel=parallel, passive=self.policy.passive)
        )

    def decide(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Decide each row, and say why.

        Parameters
        ----------
        frame : DataFrame
            The spec's sensitive columns and features and, for an external base model, its score
            column. Other columns are ignored. It may be pandas' or Polars', and a named index
            counts as a column.

        Returns
        -------
        decisions : DataFrame
            One row for each input row, on the same index, with the columns of `ifac score`:

            - `id`: the spec's `id_column`; empty, with a warning, if the frame lacks it. Without
              one in the spec, the row's number from 0.
            - `action`: "keep", "flip" or "abstain".
            - `decision`: the label to act on; missing for an abstention.
            - `reason`: why, such as "fair_certain" or "unseen_value".
            - `prediction`, `probability`: the base model's label, and its probability of the
              favourable one; missing for an unseen value.
            - `rule`: the id of the rule that the explanation leads with, if any.
            - `situation_score`: the situation test's score; missing if no neighbours were searched.
            - `recommendation`: the label that IFAC suggests for an abstention.

        Raises
        ------
        IfacError
            If `frame` is not a DataFrame, lacks a column, or holds a value that its column cannot
            take. A category that the training rows never had is no error, but an abstention.
        """
        frame = as_pandas(frame)
        rows, errors = self.schema.encode_frame(frame)
        raise_first_error(errors, frame.index)
        return as_frame(self.checks, self.decide_rows(rows, parallel=True), frame)

    def explain(self, row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> dict[str, Any]:
        """Decide one row, and give the evidence, as `POST /predict` does.

        Parameters
        ----------
        row : mapping, Series or DataFrame of one row
            The person's values, by column. None or NaN stands for a missing value.

        Returns
        -------
        answer : dict
            `action`, `decision` and `reason`; the `base` model's prediction; an `explanation` with
            a plain `summary`, the matching `rules` and the `situation_test`; the row's `id`; and
            the version of the `model`.

        Raises
        ------
        IfacError
            If there is not exactly one row, a column is absent, or a value is invalid.
        """
        record = as_record(row)
        encoded = self.schema.encode_record(record, self.optional_columns)
        return self.explain_row(encoded, id_of(record, self.spec))

    def explain_row(self, row: Rows, id: str | None) -> dict[str, Any]:
        """What `explain` gives, for one row that is encoded already."""
        (answer,) = self.explainer.answers([id], self.decide_rows(row))
        return as_dict(answer)

    def reasons(self, row: Mapping[str, Any] | pd.Series | pd.DataFrame) -> dict[str, Any]:
        """Give the reasons for a refusal, as `GET /decisions/{id}/reasons` does.

        Parameters
        ----------
        row : mapping, Series or DataFrame of one row
            The person's values, by column. None or NaN stands for a missing value.

        Returns
        -------
        answer : dict
            `reasons` lists the features that lowered the base model's score against people who just
            pass, the most harmful first: each with its `value`, its `effect` in log-odds, and
            whether it is `sensitive`. `summary` puts that in words, or says why there are none.

        Raises
        ------
        IfacError
            If there is not exactly one row, a column is absent, or a value is invalid.
        """
        cells = self.schema.cells_of(as_record(row), self.optional_columns)
        rows = self.schema.gather([cells], [self.schema.encode_cells(cells)])
        return as_dict(self.reasons_for_rows(rows, [cells], self.decide_rows(rows))[0])

    def reasons_for_rows(
        self, rows: Rows, cells: Sequence[Sequence[Any]], decisions: Decisions
    ) -> list[Reasons]:
        """The reasons for each of the encoded rows, whose values were given as `cells`."""
        if self.spec.model.kind == "external":
            return [Reasons([], reasons.EXTERNAL)] * len(rows)
        if (passing := self._just_passing) is None:
            return [Reasons([], reasons.NOT_STORED)] * len(rows)
        finder = ReasonFinder(self.schema, self.checks.base.inputs, len(passing))
        return finder.find(rows, cells, decisions, stored_model_scorer(self.checks, passing, rows))

    @cached_property
    def _just_passing(self) -> Rows | None:
        if self.just_passing is None:
            return just_passing.among_neighbours(self.checks)
        return self.just_passing

    def save(self, folder: str | Path) -> None:
        """Write the model's folder, whole or not at all, and readable by its owner only.

        The folder holds training records: keep it as private as the data.

        Parameters
        ----------
        folder : str or Path
            The folder to write. One that exists must be empty, or a model folder to replace.

        Raises
        ------
        IfacError
            If `folder` is a file, or holds files that are not a model's.
        """
        model_folder.write(self.to_files(), Path(folder))

    def to_files(self) -> dict[str, bytes]:
        """The files of the model's folder, by name."""
        return serialization.pack(self.checks, self.policy, self.baseline, self.just_passing)

    @classmethod
    def from_files(cls, files: model_folder.Files) -> Self:
        """The model in the files of a model folder."""
        model = cls(*serialization.unpack(files))
        # The version is that of the stored bytes, which a later release might pack differently.
        vars(model)["version"] = model_folder.read_manifest(files).version
        return model


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a model folder, as `ifac fit` or a `save` method wrote it.

    No pickle is read, and neither scikit-learn nor XGBoost is imported. Checksums show damage, not
    tampering: load only folders that you trust.

    Parameters
    ----------
    folder : str or path-like
        The model folder.

    Returns
    -------
    model : Model
        The model, ready to `decide` and `explain`.

    Raises
    ------
    IfacError
        If it is not a model folder, is damaged, or has a newer format than this release reads.

    Examples
    --------
    With the folder that the example of `IFACClassifier` saves:

    >>> import pandas as pd
    >>> import ifac
    >>> model = ifac.load("loan-model")
    >>> model.decide(pd.DataFrame({"sex": ["M", "F"], "income": [60, 40]}))["action"].tolist()
    ['keep', 'abstain']
    >>> answer = model.explain({"sex": "F", "income": 40})
    >>> answer["reason"], answer["explanation"]["rules"][0]["group"]
    ('unfair_certain', {'sex': 'F'})
    >>> model.save("copy")
    >>> ifac.load("copy").version == model.version
    True
    """
    return Model.from_files(model_folder.read(Path(folder)))
