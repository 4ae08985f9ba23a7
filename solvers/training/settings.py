"""How to train."""

from dataclasses import dataclass

FULL_BATCH = ("gradient_descent", "accelerated")


@dataclass(frozen=True)
class Settings:
    optimizer: str
    # None derives one from the rows.
    learning_rate: float | None
    # The rate halves when the objective stops falling, and training ends once the objective has settled.
    adaptive: bool
    max_epochs: int
    # None for every row at once.
    batch_size: int | None
    # None turns early stopping off.
    patience: int | None
    stopping_fraction: float
    tolerance: float
    # The widths of a network's hidden layers. A linear model has none.
    hidden: tuple[int, ...] = ()
    dropout: float = 0.0
