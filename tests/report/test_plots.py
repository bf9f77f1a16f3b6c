from xml.etree import ElementTree

import pandas as pd
import pytest

NASTY = "cost [usd] $x^$ \x1b[31m"


@pytest.fixture
def nasty(write, rng):
    x = rng.standard_normal(300)
    table = pd.DataFrame({NASTY: x, "y": x**2 + rng.random(300), "kind": rng.choice(["$a$", "[b]"], 300)})
    return write(table, "nasty.parquet"), write(table.assign(**{NASTY: x + 1}), "moved.parquet")


@pytest.mark.parametrize(
    "arguments",
    [
        "indep A --x N --y y",
        "indep A --x N --y kind --given y",
        "fsic A --x N --y y",
        "fsic A --x N,y --y kind",
        "interaction A --x N --y y --z kind",
        "gof A --x N --model laplace",
        "gof A --x N,y --model normal(mean=0,sd=1)",
        "gof A --x N --model gamma",
        "gof A --x N --model normal(mean=@y)",
        "fit A --x N --model normal --model laplace",
        "drift A B",
        "scan A",
    ],
)
def test_names_stay_text_in_tables_and_plots(cli, nasty, tmp_path, arguments):
    words = [{"A": nasty[0], "B": nasty[1]}.get(word, word.replace("N", NASTY)) for word in arguments.split()]
    ran = cli(*words, "--plot", tmp_path / "plot.svg")
    assert ran.code == 0, ran.err
    assert "[usd]" in ran.out and "\\x1b" in ran.out and "\x1b" not in ran.out
    assert max(map(len, ran.out.splitlines())) <= 80
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
