"""The choice of sub-tests for two tables, and the share of the significance level that each kind gets.

There are kernel tests of single columns and of all together, tests of changed relations in pairs of columns, a test by
boosted trees, a bound for extreme values, and changes of schema. A weighted Bonferroni bound joins the kinds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kerneltest.data.columns import EMBEDDING, TEXT, Array
from kerneltest.data.dataset import Dataset
from kerneltest.data.ties import Replacements, with_replacements
from kerneltest.designs.base import Design
from kerneltest.features.encoder import Encoder
from kerneltest.inference.evidence import Evidence
from kerneltest.methods.drift import learned
from kerneltest.methods.drift.details import (
    Schema,
    gap_name,
    plain_name,
)
from kerneltest.methods.drift.found import Branch, Listed, combined
from kerneltest.methods.drift.given import tests_given
from kerneltest.methods.drift.pairs import PAIR_SHARE, Pairs
from kerneltest.methods.drift.parts import Part, Subject, fit_parts, pair_subjects, subjects, with_products
from kerneltest.methods.drift.relations import describe_relation
from kerneltest.methods.drift.subtests import extreme_values, kernel_tests, schema_changes
from kerneltest.methods.drift.terms import Product, fit_terms
from kerneltest.settings import FeatureSettings, NullSettings

# The boosted trees get this share of the level. The kernel sub-tests get what the trees and the pairs leave.
_LEARNED_SHARE = 0.05
# Extreme values get this share on top of the others' whole level. Their bound is so conservative that only tails as
# heavy as Pareto(1) spend any of it.
_EXTREMES_SHARE = 0.1
# A table with fewer rows than this shows no relation between columns.
_PAIRED_ROWS = 10
# Among the pairs that are tested as extra columns, this many with the largest effects may be listed without rejecting.
_LISTED_PAIRS = 3


@dataclass
class Comparison:
    """Two tables, with everything that their sub-tests need."""

    # The rows of both tables together.
    pooled: Dataset
    # The reference and the current table.
    tables: Sequence[Dataset]
    # For each column whose repeated values shifted very slightly, the map from the new values back to the old.
    moves: Mapping[str, Replacements]
    # The columns to compare.
    x: Sequence[str]
    # Those of them that have missing values.
    gappy: Sequence[str]
    # The columns to condition on.
    given: Sequence[str]
    # The kinds of sub-test to run.
    kinds: set[str]
    features: FeatureSettings
    design: Design
    null: NullSettings
    # With --given, `run` stores here the density ratio of those columns, current over reference, at each table's
    # sampled rows.
    density_ratios: Sequence[Array] = ()

    def _fit_parts(self, pooled: Dataset, wanted: Sequence[Subject]) -> list[Part]:
        return fit_parts(pooled, wanted, self.gappy, self.features, self.design.needs_distances)

    def _encoders(self, parts: Sequence[Part]) -> dict[str, Encoder]:
        """Return the encoders of the text and embedding columns, which the pairs and the trees need.

        Those that `parts` already hold are reused.
        """
        names = [name for name in self.x if self.pooled.sample[name].kind in (TEXT, EMBEDDING)]
        known = {part.column: part.encoder for part in parts if part.kind == "values" and part.column in names}
        others = [name for name in names if name not in known and not self.pooled.sample[name].missing().all()]
        wanted = [Subject("values", name, [name], {(1,): 1}) for name in others if self.kinds & {"pair", "learned"}]
        return known | {part.column: part.encoder for part in self._fit_parts(self.pooled, wanted)}

    @cached_property
    def _without_slight_moves(self) -> list[Dataset]:
        """The pooled, reference and current tables, with slightly shifted values put back.

        The `values` sub-test reports such a shift, so the pairs and the trees should not.
        """
        tables = [self.pooled, *self.tables]
        return [table.changed(partial(with_replacements, self.moves)) for table in tables] if self.moves else tables

    def _pairs(self, encoders: Mapping[str, Encoder]) -> Pairs | None:
        """Return the pairs of columns whose relations can be compared, or None if there are none."""
        if "pair" not in self.kinds or len(self.x) < 2 or min(table.n for table in self.tables) < _PAIRED_ROWS:
            return None
        missing_flags = list(map(gap_name, self.gappy)) if "missing" in self.kinds else []
        pooled, *tables = self._without_slight_moves
        columns = fit_terms(pooled, [*self.x, *missing_flags], encoders)
        owners = [plain_name(column.name) for column in columns]
        return Pairs(pooled, tables, columns, owners) if len(set(owners)) > 1 else None

    def run(self, schema: Schema) -> tuple[Evidence, list[Listed]]:
        """Return the evidence of any change, and the sub-tests to list."""
        wanted = subjects(self.pooled.sample, self.x, self.gappy, self.kinds)
        parts = [] if self.given else self._fit_parts(self.pooled, wanted)
        encoders = self._encoders(parts)
        if self.design.exchangeable and not self.given:
            branches = self._exchangeable_branches(parts, encoders)
        else:
            branches = [(1.0, self._branch_with_pairs_as_columns(wanted, parts, self._pairs(encoders)))]
        branches += [
            (_EXTREMES_SHARE, extreme_values(self.tables, self.x, self.design) if "extremes" in self.kinds else None),
            (1.0, schema_changes(schema) if "schema" in self.kinds else None),
        ]
        return combined([(weight, branch) for weight, branch in branches if branch], self.null.alpha)

    def _exchangeable_branches(
        self, parts: Sequence[Part], encoders: Mapping[str, Encoder]
    ) -> list[tuple[float, Branch | None]]:
        """Return the kernel sub-tests, the pairs and the trees, each with its share of the level.

        Rows that can be permuted allow each of the three a null distribution of its own.
        """
        null = self.null
        pairs = self._pairs(encoders)
        enough_rows = min(len(table.sample) for table in self.tables) >= learned.FEWEST_ROWS
        # The kernel sub-tests of a single number or category leave nothing for trees to learn.
        more_to_learn = len(self.x) > 1 or bool(encoders) or not parts
        use_trees = "learned" in self.kinds and bool(self.x) and enough_rows and more_to_learn
        shares = np.array(
            [
                1 - PAIR_SHARE - _LEARNED_SHARE if parts else 0.0,
                PAIR_SHARE if pairs else 0.0,
                _LEARNED_SHARE if use_trees else 0.0,
            ]
        )
        shares /= shares.sum() or 1
        kernels = trees = None
        if parts:
            settings = null.part(shares[0])
            if isinstance(null.resamples, int):
                # Resamples that are just enough for the whole level would be too few for the kernels' share of it.
                settings = replace(settings, resamples=max(null.resamples, math.ceil(1 / settings.level - 1e-9) - 1))
            kernels = kernel_tests(self.pooled, self.tables, parts, self.moves, self.design, settings)
        if use_trees:
            pooled, *tables = self._without_slight_moves
            trees = learned.learned_witness(pooled, tables, {name: encoders.get(name) for name in self.x}, null.seed)
        return list(zip(shares.tolist(), [kernels, pairs.tested() if pairs else None, trees]))

    def _branch_with_pairs_as_columns(
        self, wanted: list[Subject], parts: list[Part], pairs: Pairs | None
    ) -> Branch | None:
        """Return the kernel sub-tests for a series, clusters or --given, where pairs have no null of their own.

        Each of the most related pairs becomes an extra column, the product of its two, and is tested like the others.
        """
        most_related = pairs.most_related() if pairs else []
        # The NUL character keeps these names apart from those of real columns.
        products = {f"\0pair {number}": product for number, product in enumerate(most_related)}
        extra = pair_subjects(products)
        if not wanted and not extra:
            return None
        pooled, tables = self.pooled, self.tables
        if products:
            add_products = partial(with_products, products, self.moves)
            pooled, *tables = (table.changed(add_products) for table in (pooled, *tables))
            # With --given, the products are compared on the sample alone, so no pass over the rows computes them.
            pooled = replace(pooled, parts=self.pooled.parts) if self.given else pooled
            parts = [part.for_sample(pooled.sample) for part in parts]
        if self.given:
            branch, self.density_ratios = tests_given(
                pooled, tables, wanted + extra, self.given, self.features, self.design, self.null
            )
        else:
            parts = parts + self._fit_parts(pooled, extra)
            branch = kernel_tests(pooled, tables, parts, self.moves, self.design, self.null)
        return replace(branch, choose=partial(self._without_unchanged_pairs, pairs, products)) if pairs else branch

    def _without_unchanged_pairs(
        self, pairs: Pairs, products: Mapping[str, Product], subtests: list[Listed]
    ) -> list[Listed]:
        """Return the sub-tests to list, and describe the pairs among them. The pairs come last in `subtests`.

        A column that changed also moves its products, so a pair is listed only if the relation itself changed. If no
        other sub-test found a change, the strongest pair is always listed.
        """
        listed = [subtest for subtest in subtests if subtest.row["kind"] != "pair"]
        pair_tests = sorted(subtests[len(listed) :], key=lambda pair: (pair.row["pvalue_adjusted"], pair.priority))
        nothing_else_changed = not any(subtest.row["changed"] for subtest in listed)
        largest_effects = sorted((pair.row["effect"] for pair in pair_tests), reverse=True)[:_LISTED_PAIRS]
        for rank, pair in enumerate(pair_tests):
            product = products[pair.row.pop("column")]
            notable = pair.row["changed"] or pair.row["effect"] >= largest_effects[-1]
            if (nothing_else_changed and rank == 0) or (notable and pairs.relation_changed(product, self.null.alpha)):
                pair.row.update(describe_relation(product, [table.sample for table in self.tables]))
                listed.append(pair)
        return listed
