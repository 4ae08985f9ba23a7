"""The losses."""

from solvers.methods.base import LossRow
from solvers.methods.robust_losses import ROBUST_LOSSES

_LIKELIHOOD = ("aic", "bic", "mdl")
_RANKING = ("auc", "average_precision")

_ROWS = [
    LossRow(
        "squared",
        "r²; on classes, (t − η)²",
        "solvers.losses.squared:Squared",
        ("mse", "mae"),
        ("mse", "error_rate", *_RANKING),
        criteria=(*_LIKELIHOOD, "gcv"),
    ),
    LossRow(
        "logistic",
        "log(1 + exp(−tη))",
        "solvers.losses.logistic:Logistic",
        class_metrics=("log_loss", "error_rate", *_RANKING),
        criteria=_LIKELIHOOD,
        link="logit",
    ),
    LossRow(
        "multinomial",
        "log Σₖ exp(ηₖ) − η of the row's class",
        "solvers.losses.multinomial:Multinomial",
        class_metrics=("log_loss", "error_rate", *_RANKING),
        criteria=_LIKELIHOOD,
        link="softmax",
        couples_outputs=True,
    ),
    LossRow(
        "poisson",
        "exp(η) − yη",
        "solvers.losses.poisson:Poisson",
        ("deviance", "mse", "mae"),
        criteria=_LIKELIHOOD,
        link="log",
    ),
    LossRow(
        "squared_hinge",
        "max(0, 1 − tη)²",
        "solvers.losses.squared_hinge:SquaredHinge",
        class_metrics=("error_rate", "mean_loss", *_RANKING),
    ),
    *ROBUST_LOSSES,
]

LOSSES = {row.name: row for row in _ROWS}
SMOOTH_LOSSES = tuple(row.name for row in _ROWS if row.smooth)
