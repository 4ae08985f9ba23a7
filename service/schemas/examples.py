"""Requests that run as they are. /docs offers them, and workers warm up on them."""

from typing import Any

_X = [[1, 2, 0], [2, 1, 1], [3, 5, 0], [4, 3, 1], [5, 4, 1], [6, 8, 0], [7, 6, 0], [8, 7, 1], [9, 9, 1], [10, 8, 0]]
_Y = [2.1, 4.2, 5.8, 8.3, 9.9, 12.2, 13.8, 16.1, 18.3, 19.7]
_NUMBERS = {"x": _X, "y": _Y}


def _example(summary: str, **request: Any) -> dict[str, Any]:
    return {"summary": summary, "value": request}


FIT_EXAMPLES: dict[str, Any] = {
    "elastic_net": _example(
        "An elastic net at one lambda", data=_NUMBERS, penalty="elastic_net", alpha=0.5, **{"lambda": 0.1}
    ),
    "lasso": _example("A lasso, with lambda chosen by cross-validation", data=_NUMBERS, penalty="lasso"),
    "ridge": _example("Ridge, by leave-one-out", data=_NUMBERS, penalty="ridge", validation={"method": "loo"}),
    "none": _example(
        "Least squares on a table with a text column",
        data={
            "records": [
                {"size": x[0], "garden": "yes" if x[2] else "no", "price": y} for x, y in zip(_X, _Y, strict=True)
            ],
            "target": "price",
        },
        penalty="none",
    ),
}

# The result of the elastic net example.
_MODEL = (
    "regfit.1.eyJsb3NzIjoic3F1YXJlZCIsImVuY29kaW5nIjp7IndpZHRoIjozfSwiZmVhdHVyZXMiOlswLDEsMl0sImNvZWZmaWNpZW50cyI6W1sx"
    "LjU2Njg4ODk2ODc1OTQxODcsMC40MDQ4OTY4NDAxNjc3MDYxLDAuNjQ5MDY1NzU4NDkxMjYwN11dLCJpbnRlcmNlcHRzIjpbLTAuMDQ4Mzc1NDYw"
    "MzExMjc3MTVdfQ=="
)

PREDICT_EXAMPLES: dict[str, Any] = {
    "rows": _example("Two rows, from a fit's `model`", model=_MODEL, data={"x": [[2, 3, 1], [7, 7, 0]]})
}
