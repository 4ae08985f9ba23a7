"""Fits by gradient steps: linear models under `training`, and networks."""

from dataclasses import replace
from typing import Any, cast

from service.datasets.checks import refuse_options
from service.fitting.cost import check_limit
from service.fitting.families.groups import Grouped
from service.fitting.families.linear import Linear
from service.fitting.families.ordered import Ordered
from service.fitting.families.slope import Ranked
from service.fitting.options import check_choice, refuse
from service.schemas.areas.training import NetworkOptions, Optimizer, Schedule, TrainingOptions
from service.schemas.fit import FitSpec, SolverOptions
from service.work.context import Context
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit
from solvers.methods.base import Route
from solvers.methods.table import METHODS
from solvers.methods.training import (
    NETWORK_PENALTIES,
    TRAINED_LOSSES,
    TRAINED_PENALTIES,
    parameter_count,
    training_route,
)
from solvers.selection.choice import RULES
from solvers.training.network import Network
from solvers.training.settings import FULL_BATCH, Settings

_BYTES_PER_EPOCH = 170
# It is in `layers`, and in `model`.
_BYTES_PER_PARAMETER = 56


class Training(Linear):
    default_validation = "holdout"
    default_path_length = 20
    # The field that asked for this kind of fit.
    subject = "training"
    penalties: tuple[str, ...] = TRAINED_PENALTIES
    hidden: tuple[int, ...] = ()
    dropout = 0.0

    def __init__(self, spec: FitSpec, context: Context) -> None:
        super().__init__(spec, context)
        self.method = replace(self.method, losses=TRAINED_LOSSES)
        self.options = options = spec.training or TrainingOptions()
        usual = "adam" if spec.network else "sgd" if options.batch_size else "accelerated"
        self.optimizer = str(options.optimizer or usual)

    def check_options(self) -> None:
        spec, subject = self.spec, f"`{self.subject}`"
        check_choice("penalty", self.method.name, self.penalties, subject)
        check_choice("loss", spec.loss or "squared", TRAINED_LOSSES, subject)
        check_choice("select", spec.select or "min", RULES, subject)
        reason = f"it does not go with {subject}"
        refuse(spec, ["kernel", "tasks", "signal", "graph", *(["relax"] if spec.relax else [])], reason)
        refuse_options(spec.data, ["y_matrix", "targets", "task_ids", "task_column"], "data", reason)
        if all(getattr(spec.data, name) is None for name in ("x", "x_sparse", "records", "dataset_id")):
            raise ProblemError(self.subject, f"{subject} needs features, and a bare signal has none.")
        refuse(spec.solver or SolverOptions(), ["max_iterations"], "training counts `training.max_epochs`", "solver.")
        if self.optimizer in FULL_BATCH:
            refuse(self.options, ["batch_size"], f"`{self.optimizer}` steps on all rows at once", "training.")
        if self.options.early_stopping is False:
            refuse(self.options, ["patience", "stopping_fraction"], "early stopping is off", "training.")
        super().check_options()

    def check_cost(self) -> None:
        reply = _BYTES_PER_EPOCH * self.settings.max_epochs
        check_limit("training.max_epochs", reply, "bytes of reply", "max_reply_bytes", self.context)
        super().check_cost()

    def default_batch_size(self) -> int:
        """Every step moves every coefficient, so a batch of sparse rows should hold about as many numbers."""
        return max(32, self.task.features * self.task.rows // max(self.task.stored, 1))

    @cached_property
    def settings(self) -> Settings:
        options, whole = self.options, self.optimizer in FULL_BATCH
        batch_size = None if whole else options.batch_size or self.default_batch_size()
        tolerance = 1e-5 if not whole else 1e-8 if self.target.loss.smooth and not self.hidden else 1e-6
        patience = options.patience or (20 if (batch_size or self.task.rows) < self.task.rows else 50)
        return Settings(
            optimizer=self.optimizer,
            learning_rate=options.learning_rate,
            adaptive=options.schedule == Schedule.adaptive or not (options.schedule or options.learning_rate),
            max_epochs=options.max_epochs or (10_000 if whole and not self.hidden else 1000),
            batch_size=batch_size,
            patience=None if options.early_stopping is False else patience,
            stopping_fraction=options.stopping_fraction or 0.2,
            tolerance=(self.spec.solver and self.spec.solver.tolerance) or tolerance,
            hidden=self.hidden,
            dropout=self.dropout,
        )

    @cached_property
    def route(self) -> Route:
        paths = 1 + self.folds.count + self.folds.inner_count()
        return training_route(self.task, self.method.name, self.settings, self.validation, self.metric, paths)

    def defaults(self) -> dict[str, Any]:
        defaults = super().defaults()
        return defaults | {"solver": defaults["solver"].model_copy(update={"max_iterations": None})}

    def result(self, fit: Fit) -> dict[str, Any]:
        result, settings = super().result(fit), self.settings
        training = TrainingOptions.model_construct(
            optimizer=Optimizer(settings.optimizer),
            learning_rate=settings.learning_rate or result["history"][0]["learning_rate"],
            schedule=Schedule.adaptive if settings.adaptive else Schedule.constant,
            max_epochs=settings.max_epochs,
            batch_size=settings.batch_size,
            early_stopping=bool(settings.patience),
            patience=settings.patience,
            stopping_fraction=settings.patience and settings.stopping_fraction,
        )
        return result | {"spec": result["spec"].model_copy(update={"training": training})}

    def warnings(self, fit: Fit) -> list[Notice]:
        message = "Training reached `training.max_epochs` before a stopping rule fired. More epochs may do better."
        return [
            replace(notice, message=message) if notice.code == "not_converged" else notice
            for notice in super().warnings(fit)
        ]


class NetworkTraining(Training):
    default_path_length = 8
    subject = "network"
    penalties = NETWORK_PENALTIES

    def __init__(self, spec: FitSpec, context: Context) -> None:
        super().__init__(spec, context)
        network = spec.network or NetworkOptions()
        self.hidden, self.dropout = tuple(network.hidden or (64, 64)), network.dropout or 0.0
        self.method = replace(self.method, sparse=False)

    def check_options(self) -> None:
        spec = self.spec
        per_feature = [
            name + twin for name in ("penalty_factors", "lower_bounds", "upper_bounds") for twin in ("", "_by_name")
        ]
        flags = [name for name in ("nonnegative", "return_path") if getattr(spec, name)]
        refuse(spec, per_feature + flags, "a network has no one coefficient for each feature")
        if spec.fit_intercept is False:
            refuse(spec, ["fit_intercept"], "every unit of a network has a bias")
        super().check_options()

    def check_cost(self) -> None:
        reply = _BYTES_PER_PARAMETER * parameter_count(self.task, self.hidden)
        check_limit("network.hidden", reply, "bytes of reply", "max_reply_bytes", self.context)
        super().check_cost()

    def default_batch_size(self) -> int:
        return max(super().default_batch_size(), min(self.task.rows // 64, 256))

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"network": NetworkOptions(hidden=list(self.hidden), dropout=self.dropout)}

    def model_fields(self, fit: Fit) -> dict[str, Any]:
        layers = cast(Network, fit.model).layers(self.task.features)
        listed = [{"weights": (weights + 0.0).tolist(), "biases": biases.tolist()} for weights, biases in layers]
        return super().model_fields(fit) | {"layers": listed}


class _GroupedTraining(Training, Grouped):
    pass


class _RankedTraining(Training, Ranked):
    pass


class _OrderedTraining(Training, Ordered):
    pass


# These families read their penalties' options in their own ways.
_MIXED: dict[str, type[Training]] = {
    "groups": _GroupedTraining,
    "slope": _RankedTraining,
    "smoothing": _OrderedTraining,
}


def _family(spec: FitSpec, context: Context) -> Linear:
    return (NetworkTraining if spec.network else _MIXED.get(METHODS[spec.penalty].family, Training))(spec, context)


FAMILY = _family
