"""The spec: what a user states about the data, the base model, the checks and the policy."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from ifac.core.errors import IfacError, listed
from ifac.core.values import Label, text

Share = Annotated[float, Field(ge=0, le=1)]
Level = Annotated[str, BeforeValidator(text)]
Name = Annotated[str, Field(min_length=1)]


Method = Literal["matched", "paper"]
#: By table, the defaults that the method `matched` puts in place of the paper's.
MATCHED_DEFAULTS = {
    "rules": {"min_cases": 30, "max_conditions": 2},
    "situation_test": {"k": 30, "max_rows": 4000},
}
#: By table, the keys that only the paper's method uses.
PAPER_KEYS = {"rules": {"min_confidence", "alpha"}, "situation_test": {"threshold"}}
#: The keys of `[model]` that only an XGBoost model uses.
XGBOOST_KEYS = ("missing_value", "sparse", "trees")


class Table(BaseModel):
    """The base of the spec's TOML tables: immutable, and an unknown key is an error with a hint."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                near = get_close_matches(str(key), cls.model_fields, 1)
                hint = f"did you mean {near[0]!r}?" if near else f"use {listed(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return data


class Feature(Table):
    """`[features.NAME]`: a column's kind, and its part in rules and distances.

    A feature that is not legally `grounded` reaches the base model only.
    """

    kind: Literal["nominal", "ordinal", "numeric"]
    # Distances are 32-bit floats, in which far heavier weights would blur ties.
    weight: float = Field(1.0, ge=0, le=100)
    levels: tuple[Level, ...] = ()
    bins: tuple[float, ...] | None = Field(None, max_length=63)
    grounded: bool = True

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.kind == "ordinal" and not self.levels:
            raise ValueError("an ordinal feature needs `levels`, from lowest to highest")
        if self.kind == "numeric" and self.levels:
            raise ValueError("a numeric feature takes `bins`, not `levels`")
        if self.kind != "numeric" and self.bins is not None:
            raise ValueError("only a numeric feature takes `bins`")
        if len(set(self.levels)) < len(self.levels):
            raise ValueError("`levels` names a level twice")
        if self.bins and list(self.bins) != sorted(set(self.bins)):
            raise ValueError("`bins` must rise from edge to edge")
        return self


class BaseSpec(Table):
    """`[model]`: the base model to train, to read from a file, or to take scores from."""

    kind: Literal["xgboost", "random_forest", "neural_network", "logistic", "file", "external"] = (
        "xgboost"
    )
    params: dict[str, Any] = {}
    use_sensitive: bool = False
    cutoff: float = Field(0.5, gt=0, lt=1)
    #: Whether a probability that equals the cutoff is favourable.
    cutoff_inclusive: bool = False
    path: Path | None = None
    #: The inputs, in order, of a model file that has stored no names.
    columns: tuple[Name, ...] = ()
    score_column: Name | None = None
    score_label: Label | None = None
    #: The owner's own probabilities, which a model file must reproduce.
    check_column: Name | None = None
    #: What an XGBoost file does not record. None leaves it to be worked out.
    missing_value: float | Literal["nan"] | None = None
    sparse: bool | None = None
    trees: Annotated[int, Field(ge=1)] | Literal["all", "best"] | None = None

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        for kind, key in (("file", "path"), ("external", "score_column")):
            if self.kind == kind and getattr(self, key) is None:
                raise ValueError(f"kind {kind!r} needs `{key}`")
        # Without a kind, a new model would be trained in place of the user's, and unnoticed.
        if "kind" not in self.model_fields_set and (self.path or self.score_column):
            raise ValueError(
                "set `kind` to 'file' for a `path`, or 'external' for a `score_column`"
            )
        if self.trained and self.score_label is not None:
            raise ValueError("`score_label` is only for kinds 'file' and 'external'")
        for key in ("check_column", *XGBOOST_KEYS):
            if self.kind != "file" and getattr(self, key) is not None:
                raise ValueError(f"`{key}` is only for kind 'file'")
        if self.params and not self.trained:
            raise ValueError(f"kind {self.kind!r} is never fitted, so it takes no `params`")
        return self

    @property
    def trained(self) -> bool:
        """Whether `fit` trains the base model, rather than the user supplying it."""
        return self.kind not in ("file", "external")


class ExpertRule(Table):
    """An entry of `rules.add` or `rules.disable`: a group, conditions, and the expert's reason."""

    group: dict[str, Label] = Field(min_length=1)
    conditions: dict[str, Label] = {}
    prediction: Label | None = None
    reason: Name


class RulesSpec(Table):
    """`[rules]`: the limits that a mined rule must meet, and the experts' changes.

    The defaults here and in `SituationSpec` are the paper's; see `MATCHED_DEFAULTS`.
    """

    min_support: float = Field(0.01, gt=0, le=1)
    min_confidence: Share = 0.85
    min_cases: int = Field(5, ge=1)
    alpha: float = Field(0.01, gt=0, le=1)
    max_conditions: int = Field(3, ge=0)
    add: tuple[ExpertRule, ...] = ()
    disable: tuple[ExpertRule, ...] = ()


class SituationSpec(Table):
    """`[situation_test]`: the neighbours on each side, and the score from which a row is unfair."""

    k: int = Field(10, ge=1, le=1000)
    threshold: Share = 0.3
    max_rows: int = 50_000

    @model_validator(mode="after")
    def _room_for_k(self) -> Self:
        if self.max_rows < self.k:
            raise ValueError(f"max_rows ({self.max_rows}) is below k ({self.k})")
        return self


class PolicySpec(Table):
    """`[policy]`: the kind of policy, the share of rows to decide, and limits on flips and gaps."""

    kind: Literal["standard", "uncertainty", "full", "parity"] = "standard"
    coverage: float = Field(0.8, gt=0, le=1)
    unfair_reject_weight: Share = 1.0
    flips: bool = True
    max_flip_confidence: float | None = Field(None, ge=0.5, le=1)
    max_pdr_gap: Share = 0.1
    max_fnr_gap: Share = 0.1
    min_impact_ratio: float | None = Field(None, gt=0, le=1)
    max_group_abstention: Share | None = None

    @property
    def passive(self) -> bool:
        """Whether it only watches, and so keeps every prediction that the model can make."""
        return self.kind == "full"

    @property
    def flip_cap(self) -> float:
        """No prediction at or above this confidence is flipped."""
        if not self.flips:
            return 0.5
        return self.max_flip_confidence or (math.inf if self.kind == "parity" else 0.75)


class Spec(Table):
    """A whole spec: the role of each column, and the settings of each step of the method."""

    target: Name
    favourable: Label
    sensitive: tuple[Name, ...] = Field(min_length=1)
    reference: dict[str, Label]
    #: The product that the model decides for; by default, the target.
    name: Name = ""
    id_column: Name | None = None
    split_column: Name | None = None
    missing: tuple[Level, ...] = ()
    seed: int = Field(0, ge=0, lt=2**31)
    method: Method = "matched"
    features: dict[Name, Feature]
    model: BaseSpec = BaseSpec()
    rules: RulesSpec = RulesSpec()
    situation_test: SituationSpec = SituationSpec()
    policy: PolicySpec = PolicySpec()

    @model_validator(mode="before")
    @classmethod
    def _named(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if data.get("name") in (None, data.get("target")):
            return data | {"name": data.get("target")}
        if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", str(data["name"])):
            raise ValueError("`name` has up to 64 letters and digits, with . - _ or spaces between")
        return data

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_method(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("method", "matched") != "matched":
            return data
        for table, defaults in MATCHED_DEFAULTS.items():
            if not isinstance(stated := data.get(table, {}), Mapping):
                continue
            if unused := sorted(PAPER_KEYS[table] & stated.keys()):
                raise ValueError(
                    f"{table}.{unused[0]} has no use under the default method, 'matched'. Remove "
                    'it, or set method = "paper" at the top of the spec'
                )
            data = data | {table: {**defaults, **stated}}
        return data

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        if set(self.reference) != set(self.sensitive):
            raise ValueError(
                f"`reference` must give one value for each sensitive column "
                f"({listed(self.sensitive)}), but names {listed(self.reference) or 'none'}"
            )
        names = [*self.fit_columns, *_present(self.id_column)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"{listed(twice)} is named twice; a column has one role")
        others = (f for name, f in self.features.items() if name not in self.sensitive)
        if not any(feature.grounded for feature in others):
            raise ValueError("`features` needs a legally grounded feature that is not sensitive")
        for name in self.sensitive:
            feature = self.features.get(name)
            if feature and feature.kind == "numeric" and not feature.bins:
                raise ValueError(f"the numeric sensitive column {name!r} needs `bins`")
        return self

    def as_dict(self, *, exclude_none: bool = False) -> dict[str, Any]:
        """Every key that its method uses, with the defaults filled in, as JSON can hold them."""
        unused = PAPER_KEYS if self.method == "matched" else {}
        return self.model_dump(mode="json", exclude=unused, exclude_none=exclude_none)

    @property
    def inputs(self) -> list[str]:
        """The columns of a row to decide: sensitive ones, features, and an external score."""
        features = [name for name in self.features if name not in self.sensitive]
        score = self.model.score_column if self.model.kind == "external" else None
        return [*self.sensitive, *features, *_present(score)]

    @property
    def fit_columns(self) -> list[str]:
        """The columns of a row to fit on."""
        return [*self.inputs, *_present(self.target, self.split_column, self.model.check_column)]

    @property
    def export_aliases(self) -> dict[str, str]:
        """The columns of an exported log that stand for the target and the `id_column`."""
        return {self.target: "outcome"} | dict.fromkeys(_present(self.id_column), "subject")


def _present(*names: str | None) -> list[str]:
    """The names of those optional columns that the spec has."""
    return [name for name in names if name]


def parse_spec(data: Mapping[str, Any]) -> Spec:
    """The spec in a mapping shaped like the TOML file. Raises `IfacError` for its first mistake."""
    try:
        return Spec.model_validate(dict(data))
    except ValidationError as error:
        first = error.errors()[0]
        # pydantic adds the member of a union that it tried first.
        where = re.sub(r"\.(bool|float|constrained-int)$", "", ".".join(map(str, first["loc"])))
        cause = first["msg"].removeprefix("Value error, ")
        if first["loc"][-1:] == ("bool",):
            cause = "expected text, a number or a boolean"
        raise IfacError(f"spec{f', {where}' if where else ''}: {cause}") from None


def read_spec(path: Path, overrides: Sequence[str] = ()) -> Spec:
    """The spec in a TOML file, with overrides such as `model.kind=logistic`."""
    try:
        data = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise IfacError(f"{path} is not TOML in UTF-8: {error}") from None
    if isinstance(model := data.get("model"), dict) and isinstance(model.get("path"), str):
        model["path"] = path.parent / model["path"]
    for override in overrides:
        _override(data, override)
    return parse_spec(data)


def _override(data: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals or not key.strip("."):
        raise IfacError(f"--set takes KEY=VALUE, not {override!r}")
    *tables, last = (part.strip().strip('"') for part in re.findall(r'"[^"]*"|[^.]+', key))
    for table in tables:
        data = data.setdefault(table, {})
        if not isinstance(data, dict):
            raise IfacError(f"--set {key}: {table!r} is not a table")
    try:
        data[last] = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        data[last] = value
