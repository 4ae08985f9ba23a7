"""Which coefficients belong to which groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from solvers.arrays import Floats, Indices, Mask, Vector

# The arguments that tell a kernel about the groups: `order`, `block_starts`, `block_groups`, then the fields so named.
Layout = tuple[Indices, Indices, Indices, Indices, Indices, Vector]


class Listing(NamedTuple):
    """Groups in their caller's order. `members` lists the features of one after another."""

    members: Indices
    sizes: Indices
    weights: Vector

    def with_singletons(self, count: int, weight: float) -> "Listing":
        """Adds a group of this weight for each feature that is in none."""
        alone = np.flatnonzero(np.bincount(self.members, minlength=count) == 0)
        ones = np.ones(len(alone), np.int64)
        return Listing(
            np.append(self.members, alone), np.append(self.sizes, ones), np.append(self.weights, weight * ones)
        )

    def holding(self, marked: Mask) -> list[int]:
        """The groups with any of these entries of `members`."""
        owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return list(np.unique(owners[marked]).tolist())


@dataclass(frozen=True)
class Groups:
    """Every coefficient is in a group. Groups that overlap, directly or through others, make up one block."""

    count: int
    # Group g holds members[starts[g]:starts[g + 1]].
    members: Indices
    starts: Indices
    weights: Vector
    # Each group's block, in rising order.
    blocks: Indices

    @property
    def overlap(self) -> bool:
        return len(self.members) > self.count

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def layout(self) -> Layout:
        """`order` lists the coefficients block by block."""
        if not self.overlap:
            return self.members, self.starts, np.arange(len(self.starts)), self.members, self.starts, self.weights
        block_groups = np.flatnonzero(np.diff(self.blocks, prepend=-1, append=-1))
        firsts = np.sort(np.unique(self.members, return_index=True)[1])
        block_starts = np.searchsorted(firsts, self.starts[block_groups])
        return self.members[firsts], block_starts, block_groups, self.members, self.starts, self.weights

    def sums(self, values: Floats) -> Floats:
        """Over each group, along the last axis."""
        return np.add.reduceat(values.take(self.members, axis=-1), self.starts[:-1], axis=-1)

    def restrict(self, kept: Indices) -> "Groups":
        positions = np.full(self.count, -1)
        positions[kept] = np.arange(len(kept))
        members = positions[self.members]
        starts = np.append(0, np.cumsum(members >= 0))[self.starts]
        left = starts[1:] > starts[:-1]
        return _link(len(kept), Listing(members[members >= 0], np.diff(starts)[left], self.weights[left]))

    def across(self, outputs: int) -> Self:
        """For coefficients that are flattened output by output: a group holds its features in every output."""
        if outputs == 1:
            return self
        members = (self.members[:, None] + self.count * np.arange(outputs)).ravel()
        return replace(self, count=outputs * self.count, members=members, starts=outputs * self.starts)


def arrange(count: int, listing: Listing) -> Groups:
    """A coefficient that no group charges for becomes a group of its own, of weight 0."""
    costs = listing.weights > 0
    charged = Listing(listing.members[np.repeat(costs, listing.sizes)], listing.sizes[costs], listing.weights[costs])
    return _link(count, charged.with_singletons(count, 0.0))


def _link(count: int, listing: Listing) -> Groups:
    members, sizes, weights = listing
    starts = np.append(0, np.cumsum(sizes))
    if len(members) == count:
        return Groups(count, members, starts, weights, np.arange(len(sizes)))
    leaders = members[starts[:-1]]
    links = coo_array((np.ones(len(members)), (members, np.repeat(leaders, sizes))), shape=(count, count))
    blocks = connected_components(links, directed=False)[1][leaders].astype(np.int64)
    # With small groups first, one pass of shrinking is exact for groups that nest.
    order = np.lexsort((sizes, blocks))
    members = members[np.argsort(np.repeat(np.argsort(order), sizes), kind="stable")]
    return Groups(count, members, np.append(0, np.cumsum(sizes[order])), weights[order], blocks[order])
