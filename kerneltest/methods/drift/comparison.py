"""Which sub-tests two tables get, and how they share the level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kerneltest.data.columns import EMBEDDING, TEXT
from kerneltest.data.dataset import Dataset
from kerneltest.data.ties import Moves, with_moves
from kerneltest.features.encoder import Encoder
from kerneltest.methods.drift import learned
from kerneltest.methods.drift.details import (
    gap_name,
    plain_name,
)
from kerneltest.methods.drift.found import Found
from kerneltest.methods.drift.given import tests_given
from kerneltest.methods.drift.pairs import Pairs
from kerneltest.methods.drift.parts import Part, Subject, fit_parts, pair_subjects, subjects, with_products
from kerneltest.methods.drift.relations import describe_relation
from kerneltest.methods.drift.subtests import kernel_tests
from kerneltest.methods.drift.terms import fit_terms
from kerneltest.settings import FeatureSettings, NullSettings

# Shares of the level for the sub-tests that have a null of their own. The kernel sub-tests have the rest.
_PAIR_SHARE, _LEARNED_SHARE = 0.1, 0.05
# Fewer rows in a table show no relation.
_PAIRED_ROWS = 10
# Of the pairs that are followed, so many are listed even if chance could explain them.
_LISTED_PAIRS = 3


@dataclass(frozen=True)
class Comparison:
    pooled: Dataset
    tables: Sequence[Dataset]
    moves: Mapping[str, Moves]
    x: Sequence[str]
    gappy: Sequence[str]
    given: Sequence[str]
    kinds: set[str]
    features: FeatureSettings
    null: NullSettings

    def _parts(self, pooled: Dataset, wanted: Sequence[Subject]) -> list[Part]:
        return fit_parts(pooled, wanted, self.gappy, self.features, self.null.rows == "clusters")

    def _encoders(self, parts: Sequence[Part]) -> dict[str, Encoder]:
        """Of the texts and embeddings."""
        names = [name for name in self.x if self.pooled.sample[name].kind in (TEXT, EMBEDDING)]
        known = {part.column: part.encoder for part in parts if part.kind == "values" and part.column in names}
        others = [name for name in names if name not in known and not self.pooled.sample[name].missing().all()]
        wanted = [Subject("values", name, [name], {(1,): 1}) for name in others if self.kinds & {"pair", "learned"}]
        return known | {part.column: part.encoder for part in self._parts(self.pooled, wanted)}

    @cached_property
    def _steadied(self) -> list[Dataset]:
        """Both tables together, and each. Values that moved by a hair are put back, as `values` tells of that."""
        tables = [self.pooled, *self.tables]
        return [table.changed(partial(with_moves, self.moves)) for table in tables] if self.moves else tables

    def _pairs(self, encoders: Mapping[str, Encoder]) -> Pairs | None:
        if "pair" not in self.kinds or len(self.x) < 2 or min(table.n for table in self.tables) < _PAIRED_ROWS:
            return None
        flags = list(map(gap_name, self.gappy)) if "missing" in self.kinds else []
        pooled, *tables = self._steadied
        columns = fit_terms(pooled, [*self.x, *flags], encoders)
        owners = [plain_name(column.name) for column in columns]
        return Pairs(pooled, tables, columns, owners) if len(set(owners)) > 1 else None

    def run(self) -> list[Found]:
        wanted = subjects(self.pooled.sample, self.x, self.gappy, self.kinds)
        parts = [] if self.given else self._parts(self.pooled, wanted)
        encoders = self._encoders(parts)
        if self.null.rows == "independent" and not self.given:
            return self._of_independent_rows(parts, encoders)
        return self._on_one_null(wanted, parts, self._pairs(encoders))

    def _of_independent_rows(self, parts: Sequence[Part], encoders: Mapping[str, Encoder]) -> list[Found]:
        pooled, tables, null, pairs = self.pooled, self.tables, self.null, self._pairs(encoders)
        learns = "learned" in self.kinds and self.x and min(len(own.sample) for own in tables) >= learned.FEWEST_ROWS
        # One number's kernels leave nothing to learn.
        learns = learns and (len(self.x) > 1 or bool(encoders) or not parts)
        shares = np.array(
            [(1 - _PAIR_SHARE - _LEARNED_SHARE) * bool(parts), _PAIR_SHARE * bool(pairs), _LEARNED_SHARE * bool(learns)]
        )
        shares /= shares.sum() or 1
        if parts and isinstance(null.resamples, int) and shares[0] * null.level * (null.resamples + 1) < 1:
            # So few resamples need the whole level to reach it.
            shares = np.array([1.0, 0, 0])
        found = kernel_tests(pooled, tables, parts, self.moves, null, shares[0]) if parts else []
        if pairs and shares[1]:
            found += pairs.tested(shares[1], null.alpha)
        if shares[2]:
            inputs = {name: encoders.get(name) for name in self.x}
            found.append(
                learned.learned_witness(self._steadied[0], self._steadied[1:], inputs, shares[2], null.alpha, null.seed)
            )
        return found

    def _on_one_null(self, wanted: list[Subject], parts: list[Part], pairs: Pairs | None) -> list[Found]:
        """For a series, clusters or conditioners, each pair that is followed is a column of its own."""
        products = {f"\0pair {number}": own for number, own in enumerate(pairs.followed() if pairs else ())}
        pooled, tables, more = self.pooled, self.tables, pair_subjects(products)
        if not wanted + more:
            return []
        if products:
            pooled, *tables = (own.changed(partial(with_products, products, self.moves)) for own in (pooled, *tables))
            parts = [part.moved_to(pooled.sample) for part in parts]
        if self.given:
            found = tests_given(pooled, tables, wanted + more, self.given, self.features, self.null)
        else:
            found = kernel_tests(pooled, tables, parts + self._parts(pooled, more), self.moves, self.null, 1.0)
        listed, paired = (
            found[: len(wanted)],
            sorted(zip(found[len(wanted) :], products.values()), key=_strongest_first),
        )
        alone = not any(each.row["changed"] for each in listed)
        largest = sorted((each.row["effect"] for each, _ in paired), reverse=True)[:_LISTED_PAIRS]
        for rank, (each, product) in enumerate(paired):
            # A column that changed also moves its products, so a pair is listed only if its relation moved.
            notable = each.row["changed"] or each.row["effect"] >= largest[-1]
            if (alone and not rank) or (notable and pairs and pairs.moved(product, self.null.alpha)):
                del each.row["column"]
                each.row.update(describe_relation(product, [table.sample for table in self.tables]))
                listed.append(each)
        return _with_the_strongest(listed, found)


def _strongest_first(item: tuple[Found, object]) -> tuple[float, float]:
    return item[0].row["pvalue_adjusted"], item[0].decision.pvalue


def _with_the_strongest(listed: list[Found], found: Sequence[Found]) -> list[Found]:
    """If the family's decision belongs to a sub-test that is not listed, the strongest listed one takes it over."""
    best = min(
        range(len(listed)), key=lambda index: (listed[index].row["pvalue_adjusted"], listed[index].decision.pvalue)
    )
    strongest = min((each.decision for each in found), key=lambda decision: decision.pvalue)
    return [replace(each, decision=strongest) if index == best else each for index, each in enumerate(listed)]
