"""Groups of features, and SLOPE."""

from typing import Any

from pydantic import Field

from service.schemas.base import Reply, Request
from service.schemas.example_data import NUMBERS, example
from service.schemas.numbers import Magnitude, OpenShare, Position


class FeatureGroup(Request):
    """Features that enter or leave the model together."""

    features: list[Position] = Field(min_length=1)
    """Their positions, counting from 0, in any order."""
    weight: Magnitude | None = None
    """The group's multiple of the penalty; 0 makes it free. By default the square root of its size."""


class NamedFeatureGroup(Request):
    """Columns that enter or leave the model together."""

    features: list[str] = Field(min_length=1)
    """Their names. A text column stands for all its levels, and `column=level` for one."""
    weight: Magnitude | None = None
    """The group's multiple of the penalty; 0 makes it free. By default the square root of its number of features."""


class SlopeOptions(Request):
    """What each rank costs. Give one of the two."""

    fdr: OpenShare | None = None
    """The false discovery rate behind Benjamini–Hochberg weights, qᵢ = Φ⁻¹(1 − i · fdr / 2p). By default 0.1."""
    weights: list[Magnitude] | None = None
    """One for each coefficient, starting with that of the largest. They must never rise."""


class StructuredFields(Request):
    feature_groups: list[FeatureGroup] | None = None
    """They may overlap. A feature in no group is a group of its own. By default each text column's levels form one."""
    feature_groups_by_name: list[NamedFeatureGroup] | None = None
    """The same by column or feature name."""
    slope: SlopeOptions | None = None
    """The weights of `slope`."""


class StructuredFindings(Reply):
    active_groups: list[int] | None = None
    """The groups that are in the model, as positions in `spec.feature_groups` or `spec.feature_groups_by_name`."""


_ONE_FIT: dict[str, Any] = {"data": NUMBERS, "strength": 0.5, "validation": {"method": "none"}}
_PAIR, _OTHER_PAIR = {"features": [0, 1]}, {"features": [1, 2]}

EXAMPLES: dict[str, Any] = {
    "group_lasso": example("Two features that go together", penalty="group_lasso", feature_groups=[_PAIR], **_ONE_FIT),
    "sparse_group_lasso": example(
        "Few groups, and few features in each", penalty="sparse_group_lasso", feature_groups=[_PAIR], **_ONE_FIT
    ),
    "latent_group_lasso": example(
        "A model that is a union of overlapping groups",
        penalty="latent_group_lasso",
        feature_groups=[_PAIR, _OTHER_PAIR],
        **_ONE_FIT,
    ),
    "slope": example("Larger coefficients cost more", penalty="slope", slope={"fdr": 0.1}, **_ONE_FIT),
}
