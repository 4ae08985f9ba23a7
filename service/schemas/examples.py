"""Requests that run as they are. /docs offers them, and workers warm up on them."""

from typing import Any

from service.schemas.areas import graphs, kernels, robust, smoothing, sparse_recovery, structured, tasks, training
from service.schemas.example_data import CLASSES, NUMBERS, X, Y, example

FIT_EXAMPLES: dict[str, Any] = {
    "elastic_net": example(
        "An elastic net at one lambda", data=NUMBERS, penalty="elastic_net", alpha=0.5, strength=0.1
    ),
    "lasso": example("A lasso, with lambda chosen by cross-validation", data=NUMBERS, penalty="lasso"),
    "ridge": example("Ridge, by leave-one-out", data=NUMBERS, penalty="ridge", validation={"method": "loo"}),
    "none": example(
        "Least squares on a table with a text column",
        data={
            "records": [
                {"size": x[0], "garden": "yes" if x[2] else "no", "price": y} for x, y in zip(X, Y, strict=True)
            ],
            "target": "price",
        },
        penalty="none",
    ),
    "logistic": example("Two classes", data=CLASSES, penalty="lasso", strength=0.05),
    "multinomial": example("Three classes", data={"x": X, "labels": list("aaababccbc")}, penalty="ridge", strength=0.1),
    "poisson": example(
        "Counts", data={"x": X, "y": [0, 1, 1, 2, 4, 3, 5, 9, 12, 11]}, loss="poisson", penalty="lasso", strength=0.1
    ),
    "squared_hinge": example(
        "A smooth support vector machine", data=CLASSES, loss="squared_hinge", penalty="ridge", strength=0.1
    ),
    **robust.EXAMPLES,
    **structured.EXAMPLES,
    **sparse_recovery.EXAMPLES,
    **smoothing.EXAMPLES,
    **kernels.EXAMPLES,
    **tasks.EXAMPLES,
    **graphs.EXAMPLES,
    **training.EXAMPLES,
}

# The result of the elastic net example.
_MODEL = (
    "regfit.1.linear."
    "eyJsb3NzIjoic3F1YXJlZCIsImVuY29kaW5nIjp7IndpZHRoIjozfSwiZmVhdHVyZXMiOlswLDEsMl0sImNvZWZmaWNpZW50cyI6W1sxLjU2Njg4"
    "ODk2ODc1OTQxODcsMC40MDQ4OTY4NDAxNjc3MDYxLDAuNjQ5MDY1NzU4NDkxMjYwN11dLCJpbnRlcmNlcHRzIjpbLTAuMDQ4Mzc1NDYwMzExMjc3"
    "MTVdfWKd98c="
)

PREDICT_EXAMPLES: dict[str, Any] = {
    "rows": example("Two rows, from a fit's `model`", model=_MODEL, data={"x": [[2, 3, 1], [7, 7, 0]]})
}
