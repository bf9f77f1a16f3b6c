import json

import numpy as np
import pandas as pd
import pytest

from kerneltest import InputError, gof


def test_saved_model_reads_back_in_any_column_order(cli, write, rng, tmp_path):
    data = write(
        pd.DataFrame(rng.standard_normal((1200, 2)) + [0, 9] * (rng.random((1200, 1)) < 0.5), columns=["a", "b"])
    )
    saved = tmp_path / "model.json"
    fitted = cli("gof", data, "--x", "a,b", "--model", "gmm(k=2)", "--save-model", saved, "--json").json
    assert json.loads(saved.read_text())["format_version"] == 1
    again = cli("gof", data, "--x", "b,a", "--model", saved, "--json").json
    assert again["details"]["model"] == fitted["details"]["model"] and not again["reject"]


def test_version_one_model_files_open(write, rng):
    stored = (
        '{"format_version": 1, "family": "t", "columns": ["x"], "parameters": {"df": 5.0, "mean": 1.0, "scale": 2.0}}'
    )
    assert gof(rng.standard_normal(300), write(stored, "m.json")).details["model"] == json.loads(stored)
    with pytest.raises(InputError, match="version 2"):
        gof(rng.standard_normal(300), write(stored.replace(": 1,", ": 2,"), "m.json"))


def test_python_model_may_print(cli, write, rng):
    model = write("def score(x):\n    print('called')\n    return -x\n", "model.py")
    data = write(pd.DataFrame({"a": rng.standard_normal(200) + 1}))
    assert cli("gof", data, "--x", "a", "--model", f"{model}:score", "--json").json["reject"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("nromal", "Did you mean 'normal'"),
        ("normal(men=0)", "no parameter 'men'"),
        ("normal(sd=-1)", "positive"),
        ("normal(cov=[[1,2],[2,1]])", "positive definite"),
        ("normal(0,1)", "key=number"),
        ("gamma", "one column"),
        ("gmm(k=0)", "whole number"),
        ("missing.json", "cannot read"),
        (lambda x: x[:, 0], "shape"),
        (lambda x: x * np.nan, "not finite"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_bad_models(rng, model, message):
    with pytest.raises(InputError, match=message):
        gof(rng.standard_normal((50, 2)), model)
