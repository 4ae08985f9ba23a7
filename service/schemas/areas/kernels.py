"""Kernels, and the Bayesian reading of a quadratic penalty."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from service.schemas.base import Reply, Request
from service.schemas.example_data import CLASSES, NUMBERS, example
from solvers.methods.base import LARGEST_SQUARE


class KernelName(StrEnum):
    """A kernel between rows x and z: rbf is exp(-gamma |x - z|²), polynomial (gamma x·z + 1)^degree, linear x·z."""

    rbf = "rbf"
    polynomial = "polynomial"
    linear = "linear"


class KernelOptions(Request):
    """A kernel on the standardised columns."""

    name: KernelName | None = None
    """By default `rbf`."""
    gamma: Annotated[float, Field(ge=1e-150, le=1e150)] | None = None
    """For `rbf` and `polynomial`. By default from the spread of the rows: near 1 / features for normal columns."""
    degree: Annotated[int, Field(ge=1, le=20)] | None = None
    """For `polynomial`. By default 3."""
    landmarks: Annotated[int, Field(ge=1, le=LARGEST_SQUARE)] | None = None
    """The most rows that the model is built on; with fewer than all, the kernel is approximated. By default all,
    up to 4,000 rows under the squared loss and 2,000 under the others."""


class KernelFields(Request):
    kernel: KernelOptions | None = None
    """Fits a curved model: the predictor is b + Kc, and the penalty cᵀKc."""
    posterior: bool | None = None
    """For `ridge` and `tikhonov` under the squared loss: return `coefficient_sd`, `noise_sd` and `log_evidence`."""


class KernelFindings(Reply):
    landmarks: int | None = None
    """Only where the kernel was approximated: how many rows stood in for all of them."""
    coefficient_sd: list[FiniteFloat] | None = None
    """With `posterior`: each coefficient's posterior standard deviation, at this lambda and `noise_sd`."""
    noise_sd: FiniteFloat | None = None
    """With `posterior`, or where a signal's lambda came from it: the noise level of a row of average weight."""
    log_evidence: FiniteFloat | None = None
    """With `posterior`: the log marginal likelihood of what the unpenalised terms cannot explain."""


EXAMPLES: dict[str, Any] = {
    "kernel": example(
        "Kernel ridge",
        data=NUMBERS,
        penalty="ridge",
        kernel={"name": "rbf"},
        validation={"method": "loo", "nested": False},
    ),
    "kernel_classifier": example(
        "A smooth support vector machine with a polynomial kernel",
        data=CLASSES,
        loss="squared_hinge",
        penalty="ridge",
        kernel={"name": "polynomial", "degree": 2},
        strength=0.1,
        validation={"method": "none"},
    ),
    "posterior": example(
        "Bayesian ridge",
        data=NUMBERS,
        penalty="ridge",
        select="evidence",
        posterior=True,
        validation={"method": "none"},
    ),
}
