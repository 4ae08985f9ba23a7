"""The `model` string: a format version, the kind of model, then JSON and its CRC-32 in base64.

It comes back from callers, so it is checked like any input. Every later release must read what this one writes.
"""

from abc import abstractmethod
from base64 import b64decode, b64encode
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Self
from zlib import crc32

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from scipy.special import expit, softmax

from service.datasets.encoding import Encoding
from service.datasets.observations import Observations
from service.fitting import models
from solvers.arrays import Matrix
from solvers.errors import ProblemError
from solvers.methods.losses import LOSSES
from solvers.path import Stretch

_PREFIX = "regfit.1."
_KINDS = {module.name for module in iter_modules(models.__path__)}


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Header(Stored):
    """What every kind of model has: how to read rows, and what its outputs mean."""

    loss: str
    encoding: Encoding
    classes: list[str] | None = None
    positive_class: str | None = None

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        classes = self.classes or []
        binary = self.positive_class in classes and len(set(classes)) == len(classes) == 2
        if self.loss not in LOSSES or not (self.positive_class is None or binary):
            raise ValueError("unknown loss or class")
        return self

    @property
    def width(self) -> int:
        """How many features the coefficients refer to."""
        return self.encoding.width

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes and self.positive_class is None else 1


class StoredModel(Header):
    @classmethod
    @abstractmethod
    def fields_of(cls, model: Any) -> dict[str, Any]:
        """Its own fields, from the solvers' model of this kind."""

    @abstractmethod
    def predictors(self, observations: Observations) -> Matrix:
        """Outputs × rows. Warnings go into the observations' notices."""

    def predictions(self, eta: Matrix) -> dict[str, Any]:
        """The fields of a `Prediction`."""
        link = LOSSES[self.loss].link
        if not self.classes:
            values = eta
            if link == "log":
                require_finite(np.where(eta < 709, 0, np.inf))
                values = np.exp(eta)
            return {"predictions": values[0].tolist()} if len(values) == 1 else {"prediction_matrix": values.T.tolist()}
        by_class = eta
        if self.positive_class is not None:
            by_class = eta * np.where(np.array(self.classes) == self.positive_class, 1, -1)[:, None]
        codes = by_class.argmax(axis=0)
        fields = {
            "labels": [self.classes[code] for code in codes.tolist()],
            "classes": self.classes,
            "scores": eta.T.tolist(),
        }
        if link != "identity":
            fields["probabilities"] = (expit(by_class) if link == "logit" else softmax(by_class, axis=0)).T.tolist()
        return fields


def require_finite(eta: Matrix) -> Matrix:
    if not (finite := np.isfinite(eta).all(axis=0)).all():
        raise ProblemError("data", f"The prediction for row {finite.argmin()} is too large for a double.")
    return eta


def write_model(header: Header, model: Stretch) -> str:
    kind = _kind(model.kind)
    stored = kind.model_construct(**vars(header), **kind.fields_of(model))
    content = stored.model_dump_json(exclude_defaults=True).encode()
    return f"{_PREFIX}{model.kind}.{b64encode(content + _checksum(content)).decode()}"


def read_model(text: str) -> StoredModel:
    kind, _, payload = text.removeprefix(_PREFIX).partition(".")
    if not text.startswith(_PREFIX) or kind not in _KINDS:
        raise ProblemError("model", "This is not the `model` of a fit's result, or it is from a later release.")
    try:
        content = b64decode(payload, validate=True)
        if content[-4:] != _checksum(content[:-4]):
            raise ValueError("wrong checksum")
        return _kind(kind).model_validate_json(content[:-4], strict=True)
    except ValueError:
        raise ProblemError("model", "This model is damaged. Send the `model` of a fit's result unchanged.") from None


def _checksum(content: bytes) -> bytes:
    """Catches an accident that would leave another valid model. It is no defence against intent."""
    return crc32(content).to_bytes(4)


def _kind(name: str) -> type[StoredModel]:
    kind: type[StoredModel] = import_module(f"{models.__name__}.{name}").KIND
    return kind
