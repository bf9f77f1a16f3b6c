"""Joint moments of centred features: Streitberg's measure, and its first-order part under each split."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from functools import reduce
from itertools import combinations

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.features.lowrank import gram_root, row_products

Group = tuple[int, ...]


def partitions(group: Group) -> Iterator[list[Group]]:
    """Partitions with no block of one, as a centred feature's own mean is 0."""
    if not group:
        yield []
    for size in range(1, len(group)):
        for partners in combinations(group[1:], size):
            for others in partitions(tuple(v for v in group[1:] if v not in partners)):
                yield [(group[0], *partners), *others]


class JointMoments:
    def __init__(self, features: Sequence[Array]) -> None:
        self.features = [own.astype(float) for own in features]
        self.ranks = [own.shape[1] for own in features]
        self.known: dict[Group, Array] = {}

    def moment(self, group: Group) -> Array:
        if group not in self.known:
            half = len(group) // 2
            left, right = (row_products([self.features[v] for v in part]) for part in (group[:half], group[half:]))
            self.known[group] = (left.T @ right / len(left)).reshape([self.ranks[v] for v in group])
        return self.known[group]

    def _over_partitions(self, group: Group, shift: int) -> Array:
        """Σ (-1)^k k! Π moments over the partitions of a group, with k = blocks - shift."""
        total = np.zeros([self.ranks[v] for v in group])
        for blocks in partitions(group):
            order = len(blocks) - shift
            spread = (self.moment(b).reshape([self.ranks[v] if v in b else 1 for v in group]) for b in blocks)
            total += reduce(np.multiply, spread, np.array((-1.0) ** order * math.factorial(order)))
        return total

    def streitberg(self) -> float:
        return float(np.sum(self._over_partitions(tuple(range(len(self.ranks))), shift=1) ** 2))

    def for_groups(self, groups: Sequence[Group]) -> "JointMoments":
        """A light copy that can make these groups' Wick products from any rows."""
        for group in groups:
            for size in range(2, len(group)):
                for part in combinations(group, size):
                    self.moment(part)
        light = copy(self)
        light.features, light.known = (
            [],
            {part: m for part, m in self.known.items() if len(part) < len(self.ranks) - 1},
        )
        return light

    def wick(self, features: Sequence[Array], group: Group, compress: bool) -> Array:
        """The product of a group's features, less what its smaller parts explain.

        If the two groups of a split are independent, Streitberg's measure is the covariance of their Wick
        products, up to terms of order 1/n. For one or two variables this is the plain product.
        """
        if len(group) <= 2:
            return row_products([features[v] for v in group], compress)
        total = row_products([features[v] for v in group])
        shaped = total.reshape(len(total), *(self.ranks[v] for v in group))
        for size in range(1, len(group) - 1):
            for kept in combinations(group, size):
                rest = tuple(v for v in group if v not in kept)
                own = row_products([features[v] for v in kept])
                own = own.reshape(len(total), *(self.ranks[v] if v in kept else 1 for v in group))
                others = self._over_partitions(rest, shift=0).astype(total.dtype)
                shaped += own * others.reshape([self.ranks[v] if v in rest else 1 for v in group])
        flat = shaped.reshape(len(total), -1)
        return gram_root(flat @ flat.T) if compress and flat.shape[1] > len(flat) else flat
