"""The reply to a fit. A figure that is not defined is absent."""

from math import isfinite
from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat

from service.schemas.areas import graphs, kernels, robust, smoothing, sparse_recovery, structured, tasks, training
from service.schemas.base import Notice, Reply
from service.schemas.fit import FitOptions

Figure = Annotated[float | None, AfterValidator(lambda value: value if value is not None and isfinite(value) else None)]


class Diagnostics(Reply):
    """How good the solution is, as a solution."""

    converged: bool
    """The duality gap, over all features, is within the tolerance."""
    objective: FiniteFloat
    """The value of what is minimised."""
    duality_gap: Figure = None
    """A proven bound on how far `objective` is above the least possible."""
    optimal: bool | None = None
    """For `l0` and `potts`: true only when the search proved that no model is better."""
    iterations: int
    """The solver's steps, over the whole path on all rows."""
    nonzero: int | None = None
    """How many features the model uses."""
    degrees_of_freedom: Figure = None
    """The effective number of parameters, with the intercept."""
    train_error: Figure = None
    """The validation metric on the training rows. It flatters: use `held_out`."""
    aic: Figure = None
    """Akaike's information criterion."""
    bic: Figure = None
    """The Bayesian information criterion."""
    solver: str
    """The algorithm."""
    seconds: float
    """From the request reaching a worker to the result being ready."""


class HeldOut(tasks.TaskHeldOutFields):
    """The error to expect on new rows. No row is scored by a model, or at a lambda, that it helped to choose."""

    method: str
    """The validation method, or `test`."""
    metric: str
    """What `error` measures. For `auc` and `average_precision` the error is 1 less the value."""
    error: Figure = None
    """The weighted mean over all held-out rows."""
    standard_error: Figure = None
    """Of `error`: from fold to fold, or from row to row where one set was held out."""
    baseline_error: Figure = None
    """The same for a model with an intercept alone."""
    metrics: dict[str, float]
    """Other measures of the same predictions, as apply: mse, mae, r2, accuracy, auc, average_precision, log_loss."""


class PathEntry(smoothing.SmoothingPathFields, sparse_recovery.SubsetPathFields):
    """One model of the path."""

    strength: float | None = Field(None, alias="lambda")
    """Its lambda."""
    nonzero: int | None = None
    """How many features it uses."""
    validation_error: Figure = None
    """Pooled over the folds. The least of these flatters: use `held_out`."""
    standard_error: Figure = None
    """Of `validation_error`."""
    criterion: Figure = None
    """The value of the criterion, where `select` names one."""
    intercept: FiniteFloat | None = None
    """With `return_path`."""
    intercepts: list[FiniteFloat] | None = None
    """With `return_path`, for several outputs."""
    indices: list[int] | None = None
    """With `return_path`: the positions of the non-zero coefficients; for several outputs, in the row-major matrix."""
    values: list[FiniteFloat] | None = None
    """With `return_path`: those coefficients."""


class FitResult(
    training.TrainingFindings,
    graphs.GraphFindings,
    tasks.TaskFindings,
    kernels.KernelFindings,
    smoothing.SmoothingFindings,
    sparse_recovery.SparseRecoveryFindings,
    structured.StructuredFindings,
    robust.RobustFindings,
):
    """A fitted model, with the evidence for it."""

    coefficients: list[FiniteFloat] | None = None
    """One for each feature, in the data's units. Unused features have exactly 0."""
    intercept: FiniteFloat | None = None
    """0 without `fit_intercept`."""
    coefficient_matrix: list[list[FiniteFloat]] | None = None
    """In place of `coefficients`, for several outputs: a row for each class or task."""
    intercepts: list[FiniteFloat] | None = None
    """In place of `intercept`, for several outputs."""
    feature_names: list[str] | None = None
    """In the order of the coefficients."""
    classes: list[str] | None = None
    """Sorted. Of two, `spec.positive_class` is the one that a positive predictor stands for."""
    strength: float | None = Field(None, alias="lambda")
    """The lambda of this model."""
    model: str | None = None
    """All that /v1/predict needs. Opaque; later releases read it too."""
    diagnostics: Diagnostics
    """Whether the solver converged, with the proof."""
    held_out: HeldOut | None = None
    """The error to expect on new rows. Absent with no validation and no `test`."""
    selection_frequency: list[float] | None = None
    """For each feature, the share of folds that kept it at this lambda."""
    path: list[PathEntry]
    """One entry for each lambda, largest first."""
    spec: FitOptions
    """The request with every default filled in, less the data."""
    warnings: list[Notice]
    """What else to know about this result."""
