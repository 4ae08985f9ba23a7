"""All that a report shows, in a record whose size does not grow with the data.

Jobs store it, so every later release must read what this one writes.
"""

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1

# None is a value that is not defined, or not finite.
Numbers = list[float | None]


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Line(_Record):
    name: str
    x: Numbers
    y: Numbers


class Curve(_Record):
    name: str
    values: Numbers
    standard_errors: Numbers | None = None


class Path(_Record):
    """Each list has an entry for each model that is shown."""

    # "lambda", or "subset size".
    axis: str
    positions: list[float]
    chosen: int
    validation: Curve | None = None
    criterion: Curve | None = None
    # Residual norms against penalty norms.
    l_curve: Line | None = None
    # Coefficients times their features' spread. Those that are largest in the chosen model come first.
    effects: list[Curve] = []
    # How many coefficients are ever non-zero.
    entered: int = 0


class Coefficient(_Record):
    name: str
    value: float
    # The value times the feature's spread.
    effect: float | None
    selection_frequency: float | None = None


class Coefficients(_Record):
    largest: list[Coefficient]
    nonzero: int


class HeatMap(_Record):
    """Effects, with a row for each of some outputs and a column for each of some features."""

    # "tasks" or "classes".
    kind: str
    outputs: list[str]
    features: list[str]
    effects: list[Numbers]
    output_count: int
    feature_count: int


class Predictions(_Record):
    """For numbers, fitted values against actual ones. For classes, ROC curves."""

    held_out: bool
    scatter: Line | None = None
    roc: list[Line] = []
    areas: list[float] = []
    # Of values that could have been in the scatter, or of curves that could have been drawn.
    total: int


class Signal(_Record):
    """Without `before`, these are a model's coefficients in their order."""

    before: Line | None
    after: Line
    length: int
    change_points: list[int]


class Image(_Record):
    """A byte for each pixel, row by row, from 0 at `low` to 255 at `high`."""

    before: bytes | None
    after: bytes
    shape: tuple[int, int]
    full_shape: tuple[int, int]
    low: float
    high: float


class History(_Record):
    metric: str
    errors: list[Line]
    best_epoch: int | None


class Figures(_Record):
    format_version: int = FORMAT_VERSION
    title: str
    facts: list[tuple[str, str]]
    warnings: list[str]
    path: Path | None = None
    coefficients: Coefficients | None = None
    heat_map: HeatMap | None = None
    predictions: Predictions | None = None
    signal: Signal | None = None
    image: Image | None = None
    history: History | None = None
