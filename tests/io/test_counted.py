"""--count reads a table of frequencies as the rows that it stands for."""

import pandas as pd
import pytest

import kerneltest
from kerneltest import InputError, indep

COUNTS = pd.DataFrame(
    {"hair": ["dark", "fair", "red"] * 3, "eyes": [*"bbbgggnnn"], "Freq": [20, 60, 9, 15, 14, 0, 70, 8, 12]}
)
ROWS = COUNTS.loc[COUNTS.index.repeat(COUNTS.Freq), ["hair", "eyes"]]


@pytest.mark.parametrize(
    "run",
    [
        lambda table, **options: indep("hair", "eyes", data=table, **options),
        lambda table, **options: kerneltest.scan(table, **options)[0],
        lambda table, **options: kerneltest.drift(table, table.assign(eyes=table.eyes.replace("g", "b")), **options),
    ],
)
def test_the_result_is_that_of_the_repeated_rows(run):
    counted, repeated = run(COUNTS, count="Freq"), run(ROWS, rows="independent")
    assert counted.reject and (counted.n, counted.pvalue) == (repeated.n, repeated.pvalue)
    assert counted.statistic == pytest.approx(repeated.statistic)


def test_a_note_points_out_a_frequency():
    assert "--count Freq" in indep("hair", "eyes", data=COUNTS).warnings[-1]


@pytest.mark.parametrize("count", [-1, 0.5, None, 1e12])
def test_a_count_that_is_no_number_of_rows_is_refused(count):
    with pytest.raises(InputError, match="Freq"):
        indep("hair", "eyes", data=COUNTS.assign(Freq=[count, *COUNTS.Freq[1:]]), count="Freq")


def test_counts_that_are_all_zero_are_refused():
    with pytest.raises(InputError, match="row"):
        indep("hair", "eyes", data=COUNTS.assign(Freq=0), count="Freq")


def test_a_baseline_takes_no_count(tmp_path, samples):
    kerneltest.baseline(samples / "deliveries.csv", batch="day", save=tmp_path / "base.json")
    with pytest.raises(InputError, match="--count"):
        kerneltest.drift(tmp_path / "base.json", samples / "deliveries_today.csv", count="rating")
