"""The few questions that algorithms ask of a matrix of features."""

from abc import ABC, abstractmethod
from typing import Any, Self

from solvers.arrays import Floats, Indices, Matrix, Vector

# Features × rows, as an array or a scipy CSR array. Both answer `@`.
Columns = Any


class Design(ABC):
    """`rows` and `features` are always sorted and distinct. `weights` and the like have one entry per listed row."""

    row_count: int
    feature_count: int
    # How many numbers are held.
    stored: int
    sparse: bool

    @abstractmethod
    def near_origin(self) -> tuple[Self, Vector]:
        """This matrix less a row vector, and that vector. Products then lose no digits to a column's level."""

    @abstractmethod
    def reference(self, rows: Indices) -> Vector:
        """A point to take sums about. A column that is constant on these rows sums to exactly zero about it."""

    @abstractmethod
    def column_sums(self, rows: Indices, weights: Vector, reference: Vector) -> Matrix:
        """Two rows: the weighted sums of x - reference, and of its square."""

    @abstractmethod
    def gram_sums(self, rows: Indices, weights: Vector, reference: Vector, target: Vector) -> Matrix:
        """The upper triangle of the weighted Gram matrix of [x - reference, target, 1]."""

    @abstractmethod
    def columns(self, rows: Indices, features: Indices, mean: Vector, scale: Vector, dtype: Any) -> Columns:
        """The features times `scale`. An array has had `mean` taken off first; a sparse result has not."""

    @abstractmethod
    def predict(self, rows: Indices, features: Indices, coefficients: Matrix) -> Floats:
        """Models × rows, from models × features."""

    @abstractmethod
    def correlate(self, rows: Indices, values: Matrix) -> Floats:
        """Models × every feature, from models × rows."""

    def correlate_roughly(self, rows: Indices, values: Matrix) -> Floats:
        """The same to about six digits, where that is quicker. The features must be in the range of float32."""
        return self.correlate(rows, values)

    @abstractmethod
    def varies(self, rows: Indices, features: Indices) -> bool:
        """Whether any of these features takes two values on these rows."""
