import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kerneltest

FORMS = {
    "an array": lambda images: images,
    "bytes": lambda images: images.astype("u1"),
    "four dimensions": lambda images: images[..., None],
    "column-major": np.asfortranarray,
    "a list of arrays": list,
    "nested lists": lambda images: images.tolist(),
    "a Series of arrays": lambda images: pd.Series(list(images)),
    "a mapping": lambda images: {"image": images},
    "a mapping of matrices": lambda images: {"image": images.reshape(len(images), -1)},
    "Polars": lambda images: pl.Series("image", images),
    "Arrow lists": lambda images: pa.array(images.tolist()),
    "an Arrow tensor": lambda images: pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(images)}),
}


@pytest.fixture
def images(rng):
    return rng.integers(0, 256, (60, 3, 4))


@pytest.mark.parametrize("form", FORMS)
def test_images_are_embeddings(images, form):
    y = images[:, 1, 2] + images[:, 0, 0]
    found, flat = (
        kerneltest.indep(x, y, resamples=99) for x in (FORMS[form](images), pd.Series(list(images.reshape(60, -1))))
    )
    assert sorted(found.settings["kinds"].values()) == ["embedding", "number"] and found.reject
    assert (found.statistic, found.effect) == pytest.approx((flat.statistic, flat.effect), rel=1e-4)


def test_missing_and_odd_images(images):
    cells, y = list(images), images[:, 0, 0]
    assert kerneltest.indep([None, *cells[1:]], y).n_dropped == 1
    assert kerneltest.indep(np.ma.masked_array(images, images == images[0, 0, 0]), y).n_dropped >= 1
    for odd, words in (([*cells[:-1], cells[-1].T], "unequal length: row 60"), (images.astype(str), "real numbers")):
        with pytest.raises(kerneltest.InputError, match=words):
            kerneltest.indep(odd, y)


def test_uneven_nested_lists_are_left_out_of_a_whole_table(images):
    table = {"a": images[:, 0, 0], "b": images[:, 0, 1], "outline": [[[0.0, 1.0]] * (2 + row % 3) for row in range(60)]}
    for own in (pd.DataFrame(table), pa.table(table)):
        assert kerneltest.scan(own).warnings[0].startswith("Left out outline")


def test_drift_between_images(images):
    assert kerneltest.drift(images[:30], images[30:] // 2).details["subtests"][0]["column"] == "x"
