"""Many pairs of columns, each tested for independence, at a false discovery rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from kerneltest.core.columns import KEY, Array, Rows
from kerneltest.core.dataset import SAMPLE_ROWS, Dataset, lottery, memory_parts
from kerneltest.core.nulls import MOST_STRAIN, evidence
from kerneltest.core.pairing import looks_serial, measure
from kerneltest.core.pvalues import Decision, benjamini_hochberg
from kerneltest.core.statistics import SquaredNorm
from kerneltest.core.views import Side, Variable, fit_variable
from kerneltest.errors import InputError, listing
from kerneltest.methods.indep import ROLES, SCALES, describe_scales, pair_problem
from kerneltest.methods.outcome import conclude, feature_settings, settle
from kerneltest.options import DEFAULT_RESAMPLES, MAX_RESAMPLES, Options
from kerneltest.progress import track
from kerneltest.result import FAILED, INCONCLUSIVE, PASSED, REJECTED, PairResult, Result, Results

MAX_PAIRS = 125_000
MAX_CELLS = 1_000_000_000
_FEWEST_ROWS = 5
# Most pairs are plainly unremarkable after this many resamples.
_FIRST_LOOK = 199
# This many pairs can all afford the usual number.
_FEW_PAIRS = 20
_RANK = 96
# The far tail that a corrected level reaches needs more rows than the 5% tail does.
_TAIL_STRAIN = MOST_STRAIN / 10


def check_size(columns: int, targets: int) -> None:
    pairs = columns * targets if targets else math.comb(columns, 2)
    if pairs > MAX_PAIRS:
        raise InputError(f"scan takes at most {MAX_PAIRS:,} pairs, and this is {pairs:,}. Narrow it with --x or --y.")


@dataclass(frozen=True)
class _Built:
    """One column's features, built once, and each row's line in them (-1 if missing)."""

    variable: Variable
    views: list[Array]
    codes: Array
    coded: bool
    # Ranks as fractions, for Spearman's correlation.
    ranks: Array | None
    serial: bool

    @classmethod
    def of(cls, rows: Rows, name: str, options: Options) -> "_Built":
        present = ~rows[name].missing()
        own = Rows({name: rows[name]}, rows.position).take(present)
        data = Dataset.of(own, options.seed)
        own = data.sample if data.whole else own
        variable = fit_variable(data, [name], options, ROLES, None if data.whole else _RANK, binned=data.n > 2000)
        side = variable(own)
        serial = options.row_mode == "auto" and looks_serial(side if data.whole else variable(data.sample))
        codes = np.full(len(rows), -1, np.int32)
        codes[present] = np.arange(len(own)) if side.codes is None else side.codes
        ranks = None
        if rows[name].numeric:
            ranks = np.zeros(len(rows), np.float32)
            ranks[present] = _ranks(rows[name].values[present])
        views = side.views if data.whole or side.codes is not None else [v.astype(np.float32) for v in side.views]
        return cls(replace(variable, fitted=None), views, codes, side.codes is not None, ranks, serial)

    def __call__(self, rows: Rows) -> Side:
        codes = self.codes[rows.position]
        return Side(self.views, codes) if self.coded else Side([view[codes] for view in self.views])


def _ranks(values: Array) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values) - 0.5)[inverse]


def _spearman(one: _Built, other: _Built, both: Array) -> dict[str, float]:
    if one.ranks is None or other.ranks is None:
        return {}
    # Rows missing in one column leave holes in the other's ranks.
    ranks = [r if both.all() else _ranks(r[both]) for r in (one.ranks, other.ranks)]
    spread = math.sqrt(float(ranks[0] @ ranks[0]) * float(ranks[1] @ ranks[1]))
    return {"spearman": float(np.clip(ranks[0] @ ranks[1] / spread, -1, 1))} if spread else {}


class _Scanner:
    def __init__(self, data: Dataset, names: Sequence[str], options: Options) -> None:
        self.options, self.total = options, data.n + data.n_dropped
        rows = data.collect()
        rows = Rows(rows.columns, np.arange(len(rows)))
        self.built = {name: _Built.of(rows, name, options) for name in track(names, "Features", len(names))}
        self.kinds = {name: rows[name].kind for name in names}
        self.rows = Rows({KEY: rows[KEY]} if KEY in rows.columns else {}, rows.position)
        self.tickets = lottery(rows.position, options.seed)

    def shared_rows(self, pair: tuple[str, str]) -> Array:
        return (self.built[pair[0]].codes >= 0) & (self.built[pair[1]].codes >= 0)

    def test(self, pair: tuple[str, str], resamples: int, level: float, strain: float) -> Result:
        one, other = (self.built[name] for name in pair)
        both = self.shared_rows(pair)
        rows = self.rows if both.all() else self.rows.take(both)
        fraction = min(1.0, SAMPLE_ROWS / len(rows))
        sample = rows.take(self.tickets[rows.position] < fraction)
        data = Dataset(memory_parts(rows, 2**20), len(rows), self.total - len(rows), sample, {}, fraction)
        options, variables = replace(self.options, level=level), [one.variable, other.variable]
        problem = pair_problem(variables, SCALES, SquaredNorm())
        (pairing,) = measure(
            data, lambda block: [one(block), other(block)], [problem], options, serial=[one.serial and other.serial]
        )

        def decide(mode: str) -> Decision:
            return evidence(pairing, mode, options, resamples, strain).decide(options.alpha)

        outcome = settle(decide, pairing.serial, options)
        strongest = describe_scales(variables, pairing)[outcome.decision.scale]
        settings = feature_settings(options, [strongest["x"], strongest["y"]])
        return conclude(
            data,
            options,
            outcome,
            method="hsic",
            hypothesis=f"{pair[0]} is independent of {pair[1]}",
            effect=pairing.effect(),
            settings={**settings, "strongest": strongest, "kinds": {name: self.kinds[name] for name in pair}},
            details=_spearman(one, other, both),
        )


def _test_all(scanner: _Scanner, pairs: list[tuple[str, str]], options: Options) -> list[Result]:
    """A quick look at every pair, then more care only for those whose verdict it could change."""
    strictest = options.level / len(pairs)
    if isinstance(options.resamples, int):
        count = options.resample_count(1 / len(pairs))
        return [scanner.test(pair, count, strictest, _TAIL_STRAIN) for pair in track(pairs, "Pairs", len(pairs))]
    count = _FIRST_LOOK if len(pairs) > _FEW_PAIRS else DEFAULT_RESAMPLES
    first_look = True
    results = [scanner.test(pair, count, strictest, MOST_STRAIN) for pair in track(pairs, "Pairs", len(pairs))]
    while True:
        least = np.array([result.least_pvalue for result in results])
        used = np.array([result.settings["resamples"] for result in results])
        unmeasured = (used == count) & (least <= 10 / (count + 1))
        # The step-up rule's cut, if all the pairs beyond the resamples' reach are real.
        hoped = np.where(unmeasured, 0, least)
        cut = strictest * max(int(np.sum(benjamini_hochberg(list(hoped)) <= options.level)), 1)
        pending = unmeasured & (count < min(4 / cut, MAX_RESAMPLES))
        if first_look:
            # The limit was trusted for the bulk only; a rejection stands if it is far beyond the cut.
            pending |= (used == 0) & (least <= cut) & (least > cut * 1e-4)
        if not pending.any():
            return results
        count, first_look = min(5 * (count + 1) - 1, max(math.ceil(4 / cut), DEFAULT_RESAMPLES)), False
        for index in track(np.flatnonzero(pending), "Close pairs", int(pending.sum())):
            results[index] = scanner.test(pairs[index], count, strictest, _TAIL_STRAIN)


def _status(results: Sequence[PairResult], options: Options) -> str:
    verdicts = {result.verdict for result in results if result.effect >= options.min_effect}
    if options.fail_if is None:
        return PASSED
    if REJECTED not in verdicts and INCONCLUSIVE in verdicts:
        return INCONCLUSIVE
    return FAILED if (REJECTED in verdicts) == (options.fail_if == REJECTED) else PASSED


def scan(data: Dataset, columns: Sequence[str], targets: Sequence[str], options: Options) -> Results:
    """One null for each pair: its columns are independent. Benjamini and Hochberg's rule decides."""
    if data.n * (len(columns) + len(targets)) > MAX_CELLS:
        raise InputError(f"scan holds its columns in memory, up to {MAX_CELLS:,} cells. Narrow it with --x or --y.")
    scanner = _Scanner(data, [*columns, *targets], options)
    wanted = list(product(columns, targets) if targets else combinations(columns, 2))
    enough = {pair: np.count_nonzero(scanner.shared_rows(pair)) >= _FEWEST_ROWS for pair in wanted}
    pairs, warnings = [pair for pair in wanted if enough[pair]], list(data.notes)
    if not pairs:
        raise InputError(" ".join(["scan needs two columns that can be tested.", *warnings[:3]]))
    if len(pairs) < len(wanted):
        skipped = [" with ".join(pair) for pair in wanted if not enough[pair]]
        warnings.append(f"Left out, as fewer than {_FEWEST_ROWS} rows have both: {listing(skipped)}.")

    tested = _test_all(scanner, pairs, options)
    adjusted = benjamini_hochberg([result.pvalue for result in tested])
    hopeful = benjamini_hochberg([result.least_pvalue for result in tested])
    results = []
    for (x, y), result, pvalue, least in zip(pairs, tested, adjusted, hopeful):
        results.append(PairResult(**result.corrected(pvalue, least, options.fail_if, options.min_effect), x=x, y=y))
    results.sort(key=lambda result: -result.effect)
    return Results(results, _status(results, options), warnings)
