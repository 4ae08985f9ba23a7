"""The `data` and `test` of a request."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, GetPydanticSchema, ValidationInfo, ValidatorFunctionWrapHandler, field_validator
from pydantic_core import core_schema

from service.schemas.base import Request

_Double = Annotated[float, Field(json_schema_extra={"format": "double"})]
_Long = Annotated[int, Field(ge=0, lt=2**53, json_schema_extra={"format": "int64"})]


class ParsedArrays(list[NDArray[Any]]):
    """The validation context that carries a body's arrays past the check of each cell."""


def array_of(lists: Any, dtype: type[np.generic]) -> GetPydanticSchema:
    """Documented as `lists`, held as an array. `parse_body` reads the arrays itself, and leaves their position here."""

    def validate(value: Any, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if isinstance(info.context, ParsedArrays):
            return info.context[value]
        return np.asarray(value if isinstance(value, np.ndarray) else check(value), dtype)

    return GetPydanticSchema(
        lambda _, handler: core_schema.with_info_wrap_validator_function(validate, handler.generate_schema(lists))
    )


Matrix = Annotated[NDArray[np.float64], array_of(list[list[_Double]], np.float64)]
Vector = Annotated[NDArray[np.float64], array_of(list[_Double], np.float64)]
Positions = Annotated[NDArray[np.int64], array_of(list[_Long], np.int64)]


class SparseMatrix(Request):
    """A matrix in compressed sparse row (CSR) form."""

    columns: Annotated[_Long, Field(ge=1)]
    """The number of columns."""
    indptr: Positions
    """Row i's entries are those from `indptr[i]` up to `indptr[i + 1]`. Starts at 0; one longer than the rows."""
    indices: Positions | None = None
    """Each entry's column, from 0. Entries that share a row and column are added."""
    values: Vector | None = None
    """Each entry's value."""


class Data(Request):
    """Exactly one of `x`, `x_sparse`, `records`, `dataset_id` and `parquet_folder`. A signal has only `y`."""

    x: Matrix | None = None
    """Rows of numbers, all of one length."""
    x_sparse: SparseMatrix | None = None
    """Rows of numbers that are mostly zero."""
    records: list[dict[str, Any]] | None = None
    """A table: one object per row, whose values are numbers, text, booleans or null."""
    dataset_id: str | None = None
    """A dataset that was uploaded to /v1/datasets."""
    parquet_folder: str | None = Field(None, max_length=1000)
    """A table to train on that need not fit in memory: a folder of Parquet files, by its path below the root."""

    feature_names: list[str] | None = None
    """Arrays: a distinct name for each column. By default x0, x1 and so on."""
    y: Vector | None = None
    """Arrays: each row's numeric target."""
    labels: list[str] | None = None
    """Arrays: each row's class, in place of `y`."""
    y_matrix: Matrix | None = None
    """Arrays: a column of targets for each task, in place of `y`."""
    task_ids: list[str] | None = None
    """Arrays: the task that each row belongs to."""
    x_unlabelled: Matrix | None = None
    """Arrays, under `laplacian`: further rows that have no target."""
    weights: Vector | None = None
    """Arrays: each row's weight, not negative."""
    offset: Vector | None = None
    """Arrays: a known part of each row's linear predictor."""

    target: str | None = None
    """Tables: the column to predict. Rows where it is missing are left out."""
    targets: list[str] | None = None
    """Tables: a number column for each task, in place of `target`. Rows that lack any of them are left out."""
    task_column: str | None = None
    """Tables: the column with the task that each row belongs to."""
    features: list[str] | None = None
    """Tables: the columns to predict from, in this order. By default every usable column that has no role."""
    exclude: list[str] | None = None
    """Tables: columns that are not features."""
    categorical: list[str] | None = None
    """Tables: columns to read as text, whatever they hold."""
    weight_column: str | None = None
    """Tables: the column with each row's weight."""
    offset_column: str | None = None
    """Tables: the column with a known part of each row's linear predictor."""
    group_column: str | None = None
    """Tables: rows that share a value here are never split between folds."""
    fold_column: str | None = None
    """Tables: rows that share a value here form one fold."""
    time_column: str | None = None
    """Tables: the numbers or dates that order the rows for `time_series` validation."""
    id_column: str | None = None
    """Tables: the column that names each row. Predictions return it as `ids`."""

    @field_validator("labels", mode="before")
    @classmethod
    def _spell_booleans(cls, labels: Any) -> Any:
        if isinstance(labels, list) and all(isinstance(label, bool) for label in labels):
            return ["true" if label else "false" for label in labels]
        return labels
