"""`scan --lag`, in which each pair is tested at every lag as `indep` would test it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.designs.candidates import Candidates, under_each_design
from kerneltest.methods.indep.run import indep
from kerneltest.methods.scan.columns import rows_with
from kerneltest.methods.scan.details import PairDetails, PairPicture
from kerneltest.methods.scan.screen import Pair
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.errors import InputError

# This many tests of a few hundred rows take some minutes.
_MOST_TESTS = 10_000


def lagged_tests(
    data: Dataset,
    candidates: Mapping[Pair, Candidates],
    given: Sequence[str],
    features: FeatureSettings,
    null: NullSettings,
) -> list[Result]:
    """Return each pair's result at its strongest lag, with a p-value that is precise enough for any correction."""
    assert null.lag
    if (count := len(candidates) * (null.lag[1] - null.lag[0] + 1)) > _MOST_TESTS:
        raise InputError(
            f"scan takes at most {_MOST_TESTS:,} pairs and lags, and this is {count:,}. Narrow it with --y."
        )

    def result_of(pair: Pair) -> Result:
        def test(data: Dataset, design: Design, null: NullSettings) -> Result:
            return indep(data, pair[:1], pair[1:], given, method="hsic", features=features, design=design, null=null)

        rows, strictest = rows_with(data, pair, given, null.seed), replace(null, share=null.share / len(candidates))
        result = under_each_design(test, rows, [pair[:1], pair[1:]], strictest, candidates[pair], bool(given))
        details = PairDetails(lag=result.details["lag"], lags=result.details["lags"])
        picture = PairPicture(result.picture.x[0], result.picture.y[0])
        return replace(result, test="scan", details=details, picture=picture, view="methods.scan.findings:View")

    return list(map(result_of, candidates))
