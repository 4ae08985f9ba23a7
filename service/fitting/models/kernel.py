"""A sum of a kernel's values at landmarks."""

from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import Field, model_validator

from service.fitting.model import Stored
from service.fitting.models.linear import StoredLinear
from solvers.feature_maps.expansion import Expansion, Frame, Kernel, KernelModel
from solvers.path import Stretch


class StoredExpansion(Stored):
    gamma: Annotated[float, Field(gt=0)]
    # Absent for rbf.
    degree: Annotated[int, Field(ge=1, le=20)] | None = None
    centre: list[float]
    multiple: list[float]
    landmarks: Annotated[list[list[float]], Field(min_length=1)]

    @classmethod
    def of(cls, expansion: Expansion) -> "StoredExpansion":
        frame = {name: values.tolist() for name, values in vars(expansion.frame).items()}
        return cls.model_construct(**vars(expansion.kernel), **frame, landmarks=expansion.landmarks.tolist())

    def check_width(self, width: int) -> None:
        if {len(row) for row in (self.centre, self.multiple, *self.landmarks)} != {width}:
            raise ValueError("landmarks of the wrong shape")

    def under(self, linear: Stretch) -> KernelModel:
        frame = Frame(np.array(self.centre), np.array(self.multiple))
        return Expansion(Kernel(self.gamma, self.degree), frame, np.array(self.landmarks)).under(linear)


class StoredKernel(StoredLinear):
    """A linear model whose features are the landmarks."""

    expansion: StoredExpansion

    @property
    def width(self) -> int:
        return len(self.expansion.landmarks)

    @model_validator(mode="after")
    def _check_landmarks(self) -> Self:
        self.expansion.check_width(self.encoding.width)
        return self

    @classmethod
    def fields_of(cls, model: Stretch) -> dict[str, Any]:
        model = cast(KernelModel, model)
        return super().fields_of(model.linear) | {"expansion": StoredExpansion.of(model.expansion)}

    def stretch(self) -> Stretch:
        return self.expansion.under(super().stretch())


KIND = StoredKernel
