"""Penalties on groups: reading the groups, and saying which are in the model."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from service.datasets.budget import reserve_memory
from service.datasets.load import feature_positions
from service.fitting.families.linear import Linear
from service.fitting.options import refuse
from service.schemas.areas.structured import NamedFeatureGroup
from solvers.errors import ProblemError
from solvers.fit import Fit
from solvers.groups.layout import Listing

# While the groups are checked and arranged.
_BYTES_PER_MEMBER = 100


class Grouped(Linear):
    @cached_property
    def named_groups(self) -> list[NamedFeatureGroup]:
        if self.spec.feature_groups:
            refuse(self.spec, ["feature_groups_by_name"], "`feature_groups` is given")
            return []
        text_columns = self.observations.level_features
        return self.spec.feature_groups_by_name or [NamedFeatureGroup(features=[name]) for name in text_columns]

    @cached_property
    def listing(self) -> Listing:
        """The groups that `spec` shows."""
        observations, field = self.observations, "feature_groups_by_name" if self.named_groups else "feature_groups"
        numbered = self.spec.feature_groups or []
        # A short list of names can stand for a great many levels, so they are counted before they are listed.
        named = [[feature_positions(name, observations, field) for name in each.features] for each in self.named_groups]
        sizes = np.array(
            [len(each.features) for each in numbered] + [sum(map(len, parts)) for parts in named], np.int64
        )
        reserve_memory(_BYTES_PER_MEMBER * int(sizes.sum()), "This list of groups", field, self.context)
        members = np.fromiter(chain(*(each.features for each in numbered), *chain(*named)), np.int64)
        given = np.array([each.weight for each in numbered or self.named_groups], float)
        listing = Listing(members, sizes, np.where(np.isnan(given), np.sqrt(sizes), given))
        _check_members(listing, observations.x.shape[1], field)
        return listing

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {"feature_groups": self.listing.with_singletons(self.observations.x.shape[1], 1.0)}

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {"feature_groups_by_name": self.named_groups or None}

    def result(self, fit: Fit) -> dict[str, Any]:
        result, listing = super().result(fit), self.listing
        # Latent groups share their features, so only the algorithm knows which of them are used.
        active = result.get("active_groups")
        if active is None:
            active = listing.holding(fit.model.spread(self.task.features)[0].any(axis=0)[listing.members])
        return result | {"active_groups": [group for group in active if group < len(listing.sizes)]}


def _check_members(listing: Listing, feature_count: int, field: str) -> None:
    if beyond := listing.holding(listing.members >= feature_count):
        message = f"Group {beyond[0]} lists a feature that is not there: they run from 0 to {feature_count - 1}."
        raise ProblemError(f"{field}.{beyond[0]}.features", message)
    pairs = np.sort(np.repeat(np.arange(len(listing.sizes)), listing.sizes) * feature_count + listing.members)
    if len(repeated := pairs[1:][pairs[1:] == pairs[:-1]]):
        group, feature = divmod(int(repeated[0]), feature_count)
        raise ProblemError(f"{field}.{group}.features", f"Group {group} lists feature {feature} twice.")


FAMILY = Grouped
