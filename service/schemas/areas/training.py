"""Training by gradient steps, and neural networks."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from service.schemas.base import Reply, Request
from service.schemas.example_data import CLASSES, NUMBERS, example
from service.schemas.numbers import Count


class Optimizer(StrEnum):
    """`gradient_descent` and `accelerated` step on all rows at once; `sgd` and `adam` on shuffled batches."""

    gradient_descent = "gradient_descent"
    accelerated = "accelerated"
    sgd = "sgd"
    adam = "adam"


class Schedule(StrEnum):
    """`constant` keeps the learning rate. `adaptive` halves it when the objective stalls, and ends once it settles."""

    constant = "constant"
    adaptive = "adaptive"


class TrainingOptions(Request):
    """How to step, and when to stop."""

    optimizer: Optimizer | None = None
    """By default `adam` for a network; otherwise `accelerated`, or `sgd` if `batch_size` is given."""
    learning_rate: Annotated[float, Field(ge=1e-300, le=1e300)] | None = None
    """The size of a step. By default a safe one is derived from the data."""
    schedule: Schedule | None = None
    """By default `constant` if `learning_rate` is given, and otherwise `adaptive`."""
    max_epochs: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """The most passes over the rows. By default 1,000; for a linear model that steps on all rows at once, 10,000."""
    batch_size: Count | None = None
    """For `sgd` and `adam`: the most rows in a step. By default 32, or more for large networks' data or sparse rows."""
    early_stopping: bool | None = None
    """Set some rows aside, stop when their error no longer falls, and return the best epoch. By default true."""
    patience: Count | None = None
    """Early stopping ends after this many epochs with no new best. By default 20; 50 if an epoch is a single step."""
    stopping_fraction: Annotated[float, Field(ge=0.001, le=0.5)] | None = None
    """The share of a fit's rows that early stopping sets aside. By default 0.2."""


class NetworkOptions(Request):
    """A multilayer perceptron with ReLU units."""

    hidden: Annotated[list[Annotated[int, Field(ge=1, le=100_000)]], Field(max_length=32)] | None = None
    """The number of units in each hidden layer. By default [64, 64]."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The chance that a hidden unit is silenced, for each row of each training step. By default 0."""


class TrainingFields(Request):
    training: TrainingOptions | None = None
    """Fits by gradient steps from zero, in place of an exact solver. Validation is then `holdout` by default."""
    network: NetworkOptions | None = None
    """Trains a neural network in place of a linear model. The penalty falls on every layer's weights."""


class Epoch(Reply):
    """The model at the end of one pass over the rows. No figure has dropout in it."""

    epoch: int
    """Counted from 1."""
    objective: FiniteFloat
    """The mean loss on the rows that train, plus the penalty."""
    train_error: FiniteFloat
    """The validation metric on the rows that train."""
    validation_error: FiniteFloat | None = None
    """Under early stopping, the metric on the rows that stop. The least of these flatters: use `held_out`."""
    learning_rate: FiniteFloat
    """The rate of this epoch's steps."""


class NetworkLayer(Reply):
    """It gives weights · inputs + biases. A ReLU follows every layer but the last."""

    weights: list[list[FiniteFloat]]
    """A row for each unit. The first layer's inputs are the features, in the data's units."""
    biases: list[FiniteFloat]
    """One for each unit."""


class TrainingFindings(Reply):
    history: list[Epoch] | None = None
    """Under `training` or `network`: every epoch of this model's training."""
    best_epoch: int | None = None
    """The epoch that this model is from."""
    layers: list[NetworkLayer] | None = None
    """In place of `coefficients`, for a network."""


EXAMPLES: dict[str, Any] = {
    "training": example(
        "Weight decay by mini-batch steps, with early stopping",
        data=NUMBERS,
        penalty="ridge",
        strength=0.01,
        training={"optimizer": "sgd", "batch_size": 4, "max_epochs": 20, "patience": 3},
    ),
    "network": example(
        "A small neural network with dropout",
        data=CLASSES,
        penalty="none",
        network={"hidden": [8], "dropout": 0.2},
        training={"learning_rate": 0.05, "max_epochs": 20, "patience": 3},
    ),
}
