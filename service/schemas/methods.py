"""The list of what can be fitted."""

from service.schemas.base import Reply
from solvers.methods.base import Method
from solvers.methods.losses import LOSSES
from solvers.methods.table import METHODS


class PenaltyDescription(Reply):
    """One value of `penalty`."""

    name: str
    """What to send as `penalty`."""
    formula: str
    """R(u), where u is the coefficients on the standardised scale."""
    prior: str
    """The belief about the coefficients that it stands for."""
    options: list[str]
    """The request's fields that apply to it, besides those that apply to all."""
    losses: list[str]
    """The losses that it takes."""


class LossDescription(Reply):
    """One value of `loss`."""

    name: str
    """What to send as `loss`."""
    formula: str
    """Of one row, with η the linear predictor, r = y − η, and t = ±1 for two classes."""
    options: list[str]
    """The request's fields that apply to it."""
    metrics: list[str]
    """The values of `validation.metric` that it takes."""
    criteria: list[str]
    """The values of `select` that it takes besides `min` and `one_se`."""


class MethodList(Reply):
    """Everything that can be fitted."""

    methods: list[PenaltyDescription]
    """The penalties."""
    losses: list[LossDescription]
    """The losses."""


def list_methods() -> MethodList:
    return MethodList(
        methods=[
            PenaltyDescription(
                name=row.name, formula=row.formula, prior=row.prior, options=_options(row), losses=list(row.losses)
            )
            for row in METHODS.values()
        ],
        losses=[
            LossDescription(
                name=row.name,
                formula=row.formula,
                options=[*row.options] + ["positive_class"] * bool(row.class_metrics),
                metrics=list(dict.fromkeys((*row.metrics, *row.class_metrics))),
                criteria=list(row.criteria),
            )
            for row in LOSSES.values()
        ],
    )


def _options(method: Method) -> list[str]:
    return ["lambda", "lambdas", "path_length"] * method.takes_lambda + [*method.options] + ["relax"] * method.relaxes
