"""A lasso endpoint as one would write it with FastAPI and scikit-learn. It reads the same body as regfit."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel, Field
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import PredefinedSplit

from benchmarks.peers.common import Standardised

app = FastAPI()


class Data(BaseModel):
    x: list[list[float]]
    y: list[float]


class Validation(BaseModel):
    fold_ids: list[int] = []


class Request(BaseModel):
    data: Data
    validation: Validation
    strength: float = Field(0, alias="lambda")
    lambdas: list[float] = []


@app.get("/readyz")
def ready() -> None:
    return None


@app.post("/v1/fit")
def fit(request: Request) -> dict[str, float | list[float]]:
    columns, y = Standardised(np.array(request.data.x)), np.array(request.data.y)
    if request.lambdas:
        folds = PredefinedSplit(request.validation.fold_ids)
        model = LassoCV(alphas=np.array(request.lambdas) / 2, cv=folds).fit(columns.x, y)
        strength = 2 * model.alpha_
    else:
        model, strength = Lasso(alpha=request.strength / 2).fit(columns.x, y), request.strength
    intercepts, coefficients, _ = columns.in_raw_units(model.intercept_, model.coef_)
    return {"lambda": strength, "intercept": intercepts[0], "coefficients": coefficients[0].tolist()}
