"""The request for a fit. No field has a default here: an option that was sent must be one that the method uses."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from service.schemas.areas import graphs, kernels, robust, smoothing, sparse_recovery, structured, tasks, training
from service.schemas.base import Request
from service.schemas.choices import LossName, MetricName, PenaltyName, SelectRule, ValidationMethod
from service.schemas.data import Data
from service.schemas.numbers import Count, Identifier, Magnitude, OpenShare, Position, Share


class ValidationOptions(Request):
    """How rows are held out, to choose lambda and to estimate the error on new rows."""

    method: ValidationMethod | None = None
    """By default `kfold`."""
    folds: Count | None = None
    """For `kfold` and `time_series`. By default 10, or fewer where rows are few."""
    fraction: OpenShare | None = None
    """For `holdout`: the share of rows that is held out. By default 0.2."""
    fold_ids: list[Identifier] | None = None
    """For `kfold`: each row's fold, in place of a shuffle."""
    group_ids: list[Identifier] | None = None
    """Each row's group. A group is never split between training and scoring."""
    gap: Position | None = None
    """For `time_series`: how many rows before each scored block are left out of its training. By default 0."""
    nested: bool | None = None
    """For `kfold` and `loo`: choose each fold's lambda by validating again without it. By default under 300 rows."""
    metric: MetricName | None = None
    """The error that is reported and minimised. By default the mean loss; /v1/methods lists each loss's metrics."""

    @field_validator("fold_ids", "group_ids", mode="before")
    @classmethod
    def _number_names(cls, ids: Any) -> Any:
        if isinstance(ids, list) and all(isinstance(name, str) for name in ids):
            numbers = {name: number for number, name in enumerate(sorted(set(ids)))}
            return [numbers[name] for name in ids]
        return ids


class SolverOptions(Request):
    """When the solver stops."""

    tolerance: Annotated[float, Field(ge=1e-15, lt=1)] | None = None
    """The duality gap that counts as converged, as a share of the null model's excess loss. By default 1e-8."""
    max_iterations: Count | None = None
    """The most steps spent on any one subproblem. By default 10,000."""
    time_limit: Annotated[float, Field(gt=0)] | None = None
    """Seconds, after which the fit stops with the error `time_limit_exceeded`."""


class CommonFields(Request):
    penalty: PenaltyName
    """What the coefficients cost."""
    loss: LossName | None = None
    """What an error costs. By default `squared` for numbers, `logistic` for two labels and `multinomial` for more."""
    positive_class: str | None = None
    """Of two classes, the one that a positive predictor stands for. By default the second in sorted order."""
    strength: Magnitude | None = Field(None, alias="lambda")
    """The penalty's multiple. Without this or `lambdas`, one is chosen from a grid."""
    lambdas: list[Magnitude] | None = None
    """The multiples to choose from, in any order."""
    path_length: Count | None = None
    """How many lambdas the automatic grid has. By default 100."""
    alpha: Share | None = None
    """The share of the L1 term in a mixed penalty, by default 0.5. It is not the strength: that is `lambda`."""
    penalty_factors: list[Magnitude] | None = None
    """Each feature's multiple of the penalty; 0 leaves it free. They are never rescaled."""
    penalty_factors_by_name: dict[str, Magnitude] | None = None
    """The same by column or feature name. Those not named have 1."""
    lower_bounds: list[float] | None = None
    """The least that each coefficient may be, in the data's units. Use -1e300 for no bound."""
    lower_bounds_by_name: dict[str, float] | None = None
    """The same by column or feature name. Those not named have no bound."""
    upper_bounds: list[float] | None = None
    """The most that each coefficient may be, in the data's units. Use 1e300 for no bound."""
    upper_bounds_by_name: dict[str, float] | None = None
    """The same by column or feature name. Those not named have no bound."""
    nonnegative: bool | None = None
    """Allow no coefficient below 0."""
    relax: bool | None = None
    """Refit the chosen features with no penalty, at every lambda and in every fold."""
    standardize: bool | None = None
    """Penalise each coefficient times its feature's standard deviation. Results are in the data's units either way."""
    fit_intercept: bool | None = None
    """Fit an intercept, which is never penalised."""
    validation: ValidationOptions | None = None
    """How rows are held out."""
    select: SelectRule | None = None
    """How one lambda is picked from several. By default `min`, the least validation error."""
    seed: Annotated[int, Field(ge=0, lt=2**53, json_schema_extra={"format": "int64"})] | None = None
    """Fixes every random choice. By default 0."""
    return_path: bool | None = None
    """Return the coefficients at every lambda."""
    solver: SolverOptions | None = None
    """When the solver stops."""

    @field_validator("positive_class", mode="before")
    @classmethod
    def _spell_class(cls, name: Any) -> Any:
        """Classes are text, but a caller whose target is numbers or booleans will name one as such."""
        if isinstance(name, bool):
            return str(name).lower()
        return str(name).removesuffix(".0") if isinstance(name, int | float) else name


# Fields are listed from the last base to the first.
class FitOptions(
    training.TrainingFields,
    graphs.GraphFields,
    tasks.TaskFields,
    kernels.KernelFields,
    smoothing.SmoothingFields,
    sparse_recovery.SparseRecoveryFields,
    structured.StructuredFields,
    robust.RobustFields,
    CommonFields,
):
    """A fit request, less its data."""


class FitSpec(FitOptions):
    """A request to fit a model."""

    data: Data
    """The rows to fit."""
    test: Data | None = None
    """Rows to score the final model on. Their error becomes `held_out`."""
