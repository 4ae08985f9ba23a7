"""How training data became features, so that later data can be read the same way."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MISSING_LEVEL = "(missing)"
LARGEST_NUMBER = 1e150


class _Untrusted(BaseModel):
    """An encoding travels inside the `model` string, which a caller can alter."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ColumnEncoding(_Untrusted):
    """A number column, which is one feature, or a text column, which is one for each level."""

    name: str
    # What a missing number takes. Absent for columns that were arrays.
    mean: float | None = Field(None, ge=-2 * LARGEST_NUMBER, le=2 * LARGEST_NUMBER)
    is_date: bool = False
    # Settles dates such as 01/02/2024 as the training data did.
    day_first: bool | None = None
    levels: list[str] | None = None
    # The training rows at each level, which give an unseen level its average contribution.
    counts: list[int] = Field(default_factory=list)
    drops_first: bool = False

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.levels is None:
            return self
        if not 0 < len(set(self.levels)) == len(self.levels) == len(self.counts):
            raise ValueError("levels must be distinct, with one count each")
        if not all(0 < count < 2**53 for count in self.counts):
            raise ValueError("counts must be positive")
        return self

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) - self.drops_first

    @property
    def feature_names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[self.drops_first :]]


class Encoding(_Untrusted):
    """Arrays have `names`, or nothing for the default names. Tables have `columns` and roles."""

    width: int = Field(ge=0, lt=2**53)
    names: list[str] | None = None
    columns: list[ColumnEncoding] | None = None
    has_labels: bool = False
    has_offset: bool = False
    has_tasks: bool = False
    # Several targets. Those of arrays are named 0, 1 and so on.
    targets: list[str] | None = None
    target: str | None = None
    task_column: str | None = None
    weight_column: str | None = None
    offset_column: str | None = None
    id_column: str | None = None
    # The index that an svmlight file gave to feature 0.
    first_index: Literal[0, 1] | None = None

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.names is not None and len(self.names) != self.width:
            raise ValueError("names must have one entry per feature")
        if self.columns is not None and sum(column.width for column in self.columns) != self.width:
            raise ValueError("columns must make up the features")
        return self

    @property
    def feature_names(self) -> list[str]:
        if self.columns is not None:
            return [name for column in self.columns for name in column.feature_names]
        return self.names or default_names(self.width)

    @property
    def level_features(self) -> dict[str, list[int]]:
        features, start = {}, 0
        for column in self.columns or []:
            if column.levels is not None:
                features[column.name] = list(range(start, start + column.width))
            start += column.width
        return features


def default_names(width: int) -> list[str]:
    return [f"x{position}" for position in range(width)]
