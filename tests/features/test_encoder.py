import json

import numpy as np
import pytest

from kerneltest import InputError
from kerneltest.data.columns import CATEGORY, EMBEDDING, NUMBER, TEXT, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.features.fitting import fit_encoder
from kerneltest.features.storage import from_record, to_record
from kerneltest.methods.scales import HSIC_NAMES
from kerneltest.settings import FeatureSettings

WORDS = np.array(["red", "green", "blue", "cat", "dog", "runs", "sleeps"])


def table(rng, n, labels=("a", "b", "c")):
    texts = np.array([" ".join(row) for row in rng.choice(WORDS, (n, 3))], object)
    columns = [
        Column("number", NUMBER, rng.lognormal(size=n)),
        Column("label", CATEGORY, rng.integers(len(labels), size=n), labels),
        Column("text", TEXT, texts),
        Column("vector", EMBEDDING, rng.standard_normal((n, 4))),
    ]
    return Rows({column.name: column for column in columns}, np.arange(n))


@pytest.mark.parametrize("n", [200, 21_000])
@pytest.mark.parametrize("columns", ["number", "label", "text", "vector", "number label text"])
def test_a_stored_encoder_gives_the_same_features(rng, columns, n):
    data = Dataset.of(table(rng, n))
    encoder = fit_encoder(data, columns.split(), FeatureSettings(), HSIC_NAMES)
    stored = from_record(json.loads(json.dumps(to_record(encoder), allow_nan=False)))
    for rows in (table(rng, 50), data.sample):
        for one, other in zip(encoder(rows).all_rows(), stored(rows).all_rows(), strict=True):
            assert one.std() > 0.01 and np.abs(one - other).max() < 1e-6


@pytest.mark.parametrize("n", [200, 21_000])
def test_another_tables_labels_are_matched_by_name(rng, n):
    encoder = fit_encoder(Dataset.of(table(rng, n)), ["label"], FeatureSettings(), [])
    known = encoder(Rows({"label": Column("label", CATEGORY, np.arange(3), ("a", "b", "c"))}, np.arange(3))).rows(0)
    other = encoder(Rows({"label": Column("label", CATEGORY, np.arange(3), ("c", "new", "a"))}, np.arange(3))).rows(0)
    assert other[[2, 0]] == pytest.approx(known[[0, 2]])
    assert np.linalg.norm(known - other[1], axis=1).min() > 0.5


@pytest.mark.parametrize(
    "record", [None, ["Popen", {"args": "ls"}], ["Encoder", {"scales": 1}], ["array", "O", [1], "AAAAAAAAAAA="]]
)
def test_damaged_records_are_refused(record):
    with pytest.raises(InputError, match="damaged"):
        from_record(record)
