"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import lzma
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from writers import WRITERS

from kerneltest import InputError, drift, indep
from kerneltest.io import source
from kerneltest.io.sources import delimited

AS_STORED = {"scale": "none", "kernel": "linear", "exact": True, "resamples": 19}


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {
            "price": rng.normal(1000, 900, 60).round(2),
            "size": rng.standard_normal(60).round(2),
            "colour": rng.choice(["red", "dark green", "NA"], 60),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=60), "D"),
        }
    )


def outcome(data, x="price,size", y="colour,day", **options):
    result = indep(x, y, data=data, **AS_STORED, **options)
    return (
        result.n,
        result.n_dropped,
        pytest.approx(result.statistic, rel=1e-9),
        list(result.settings["kinds"].values()),
    )


def text(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def after_header(table, line):
    return text(table).replace("\n", f"\n{line}\n", 1)


def prices(table, spell):
    return table.assign(price=table.price.map(spell))


VARIANTS = {
    "semicolons": lambda t: text(t, sep=";"),
    "tabs": lambda t: text(t, sep="\t"),
    "pipes": lambda t: text(t, sep="|"),
    "separator hint": lambda t: "sep=;\n" + text(t, sep=";"),
    "byte order mark": lambda t: "\ufeff" + text(t),
    "CRLF": lambda t: text(t).replace("\n", "\r\n"),
    "CR": lambda t: text(t).replace("\n", "\r"),
    "no last line end": lambda t: text(t).rstrip(),
    "blank rows": lambda t: "\n" + after_header(t, "\n,,,\n  \n,,,") + ",,,\n\n",
    "header spelling": lambda t: text(t.rename(columns={"price": " PRICE ", "size": "Size"})),
    "spaces after commas": lambda t: text(t, quoting=2).replace(",", ", "),
    "all quoted": lambda t: text(t, quoting=1),
    "decimal commas": lambda t: text(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text(t, decimal=","),
    "thousands commas": lambda t: text(prices(t, "{:,.2f}".format)),
    "thousands points": lambda t: text(
        prices(t, lambda v: f"{v:,.2f}".translate({44: ".", 46: ","})), sep=";", decimal=","
    ),
    "thousands spaces": lambda t: text(prices(t, lambda v: f"{v:,.2f}".replace(",", "\u00a0"))),
    "accounting": lambda t: text(prices(t, lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})")),
    "units in cells": lambda t: text(prices(t, "{} kg".format)),
    "title": lambda t: "Sales report\nExported 2024-05-01, 10:00\n\n" + text(t),
    "padded title": lambda t: "Sales report,,,\n,,,\n" + text(t),
    "comments": lambda t: "# one, two, three, four\n# more\n" + text(t),
    "units row": lambda t: after_header(t, "EUR,cm,,"),
    "totals row": lambda t: text(t[["colour", "day", "price", "size"]]) + "Total,,123,4\n",
    "one unit": lambda t: after_header(t, "$,,,"),
    "accents and quotes spelt two ways": lambda t: (
        text(t).replace("red", "l’ét\u00e9", 5).replace("red", "l'e\u0301te\u0301")
    ),
    "trailing separators": lambda t: text(t).replace("\n", ",\n"),
    "files joined end to end": lambda t: text(t[:30]) + text(t[30:]),
    "header behind a #": lambda t: "# " + text(t),
    "index column": lambda t: t.to_csv(),
    **{
        f"dates as {spelling}": lambda t, spelling=spelling: text(t, date_format=spelling)
        for spelling in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%SZ",
            "%m/%d/%Y 12:00 AM",
            "%a, %d %b %Y 02:00:00 +0200",
        )
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_the_clean_result(write, table, name):
    path = write(VARIANTS[name](table))
    assert outcome(path) == outcome(table)
    assert outcome(path, "price", "colour") == outcome(table, "price", "colour")


def test_dates_share_one_origin_and_unit(write, table):
    days = table[["day"]].astype("datetime64[s]")
    days.loc[3, "day"] = pd.NaT
    for other in (
        write(text(days, date_format="%d %b %Y")),
        write(days.astype("datetime64[ns]"), "ns.parquet"),
    ):
        result = drift(days, other, x="day")
        assert result.statistic < 1e-12 and result.details["subtests"][0]["current"]["missing"] == pytest.approx(1 / 60)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", pa.Codec("zstd"))])
def test_compressed(write, table, suffix, module):
    packed = bytes(module.compress(text(table).encode()))
    assert outcome(write(packed, f"data.csv.{suffix}")) == outcome(write(packed, "piped")) == outcome(table)
    with pytest.raises(InputError, match="cannot read"):
        outcome(write(packed[:-40], f"data.csv.{suffix}"))


@pytest.mark.parametrize(
    "content",
    [
        "value\n1.5\n2.5\n4\n5\n7.25\n",
        "value\n1,5\n2,5\n4,0\n5\n7,25\n",
        "A title\n\nvalue\n1.5\n2.5\n4\n5\n7.25\n",
    ],
)
def test_one_column(write, content):
    assert drift(write(content), {"value": [1.5, 2.5, 4, 5, 7.25]}).statistic < 1e-12


def test_ambiguity_is_an_error_that_names_the_flag(cli, write, rng):
    ambiguous = pd.DataFrame(
        {
            "n": [f"{i},{200 + i}" for i in range(1, 13)],
            "day": [f"{i}/02/2024" for i in range(1, 13)],
            "k": rng.permutation(12),
        }
    )
    path = write(text(ambiguous, sep=";"))
    assert cli("indep", path, "--x", "n", "--y", "k").refused("1,201", "--decimal")
    assert cli("indep", path, "--x", "day", "--y", "k").refused("1/02/2024", "--date-order")
    point, comma = (outcome(path, "n", "k", decimal=mark, rows="independent")[2].expected for mark in ".,")
    assert point == pytest.approx(comma * 1e6)
    assert (
        outcome(path, "day", "k", date_order="mdy", rows="independent")[2].expected
        > 500 * outcome(path, "day", "k", date_order="dmy", rows="independent")[2].expected
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings(write, table, encoding):
    path = write(text(table).replace("red", "rosé").encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        outcome(path)
    assert outcome(path, encoding=encoding) == outcome(table)


def test_na_is_a_category_among_words_and_missing_among_numbers(write, table):
    table = table.astype({"size": object})
    table.loc[:2, "size"], table.loc[10, "colour"] = ["NA", "None", "n/a"], "None"
    assert outcome(write(table))[:2] == (57, 3)


def test_booleans_in_any_spelling(write, table):
    flags = table.assign(colour=table["size"] > 0)
    spelt = text(flags).replace("True", "TRUE", 5).replace("False", "false", 5)
    assert outcome(write(spelt), y="colour") == outcome(flags, y="colour")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1,2,red,2024-01-01,extra", ["line 32", "5 cells"]),
        ("1,2", ["line 32", "2 cells"]),
        ('1,2,red,"2024', ["line 32", "quote"]),
    ],
)
def test_broken_rows(cli, write, table, line, words):
    lines = text(table).splitlines()
    assert cli("indep", write("\n".join([*lines[:31], line, *lines[31:]])), "--x", "price", "--y", "size").refused(
        *words
    )


def test_a_header_one_cell_short(cli, write, table):
    assert outcome(write(table.to_csv(index_label=False))) == outcome(table)
    # Fractions are no row names, so it may be the last name that is missing.
    unnamed = text(table).replace(",day", "")
    assert cli("indep", write(unnamed), "--x", "price", "--y", "size").refused("line 2", "4 cells")


def test_line_breaks_inside_quotes_across_chunks(write, table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    assert outcome(write(table.assign(note='one\n"two", three\n' * 9))) == outcome(table)


def test_column_names(cli, write, table):
    assert cli("indep", write(table), "--x", "prise", "--y", "size").refused("Did you mean 'price'")
    assert cli("indep", write(table, "t.parquet"), "--x", "prise", "--y", "size").refused("Did you mean 'price'")
    assert cli("indep", write(text(table).replace("size", "price")), "--x", "price", "--y", "day").refused(
        "more than one"
    )
    assert cli("indep", write("1.5,2\n3,4\n"), "--x", "a", "--y", "b").refused("no header")
    odd = write(table.rename(columns={"price": "p [usd], net", "size": "s_1"}))
    assert outcome(odd, ["p [usd], net", "s_*"]) == outcome(table)


@pytest.mark.parametrize(("content", "words"), [("", "empty"), ("a,b\n", "no rows"), (b"PAR1\x15broken", "Parquet")])
def test_files_with_nothing_to_read(cli, write, content, words):
    assert cli("indep", write(content), "--x", "a", "--y", "b").refused(words)


def test_type_that_changes_late(write, rng, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 500)
    late = pd.DataFrame({"a": [*range(400), 0.5], "b": [None] * 300 + list(rng.choice(["u", "v"], 101))}, dtype=object)
    assert outcome(write(late), "a", "b") == outcome(late.astype({"a": float}), "a", "b")


def test_parquet_categoricals_decimals_index_and_hive(tmp_path, write, table):
    gappy = table.assign(colour=table.colour.mask(table.index % 7 == 0).astype("category"))
    assert outcome(write(gappy, "c.parquet"))[:2] == (51, 9)
    assert outcome(write(prices(table, lambda v: Decimal(f"{v:.2f}")), "d.parquet")) == outcome(table)
    assert outcome(write(table.set_index("price"), "i.parquet")) == outcome(table)
    table.to_parquet(tmp_path / "hive", partition_cols=["colour"])
    (tmp_path / "hive" / "_SUCCESS").touch()
    assert outcome(tmp_path / "hive") == outcome(table)


def test_parquet_lists_are_embeddings(tmp_path, rng):
    vectors, y = rng.standard_normal((50, 6)) * np.arange(1, 7), rng.standard_normal(50)
    path = tmp_path / "e.parquet"
    pq.write_table(pa.table({"e": [*vectors.tolist(), None], "y": [*y, 0]}), path, row_group_size=20)
    result = indep("e", "y", data=path, bandwidth="median", scale="standard")
    assert (result.settings["kinds"]["e"], result.n_dropped) == ("embedding", 1)
    assert result.statistic == pytest.approx(indep(vectors, y, bandwidth="median", scale="none").statistic, rel=1e-3)
    pq.write_table(pa.table({"e": [*vectors.tolist(), [1.0]], "y": [*y, 0]}), path)
    with pytest.raises(InputError, match=r"row 51.*list of 6"):
        indep("e", "y", data=path)


@pytest.mark.parametrize(("name", "argument"), [("t.csv", "-"), ("t.parquet", "-"), ("t.parquet", "/dev/stdin")])
def test_pipes(write, table, name, argument):
    command = [sys.executable, "-m", "kerneltest", "indep", argument, "--x", "price", "--y", "size"]
    done = subprocess.run(command, input=write(table, name).read_bytes(), capture_output=True, check=True)
    assert b"60 used" in done.stdout


def test_limits(cli, write, table):
    wide = ",".join(f"c{i}" for i in range(source.MAX_COLUMNS + 1))
    assert cli("scan", write(f"{wide}\n{wide}\n")).refused("limit is 20,000")
    assert cli("scan", write(text(table) + f'1,2,"{"x" * source.MAX_CELL}y",2024-01-01\n')).refused("1,000,000")
    assert cli("scan", write(pd.DataFrame(np.eye(600)).add_prefix("c"))).refused("125,000 pairs")


def test_text_volume_limit(monkeypatch, rng):
    monkeypatch.setattr("kerneltest.io.sampling.MAX_TEXT_BYTES", 100)
    with pytest.raises(InputError, match="bytes of text"):
        indep([f"sentence number {i}" for i in range(20)], rng.random(20))


@pytest.mark.parametrize("columns", [["price"], ["price", "size"]])
@pytest.mark.parametrize("writer", ["pandas.csv", "arrow.csv", "duckdb.csv", "book.xlsx"])
def test_many_empty_rows_are_missing_values(tmp_path, table, writer, columns):
    gappy = table[columns].mask(pd.Series(table.index % 4 == 1), axis=0)
    result = drift(table[columns], WRITERS[writer](pa.Table.from_pandas(gappy), tmp_path))
    assert result.reject and result.statistic == drift(table[columns], gappy).statistic


def test_a_few_empty_rows_and_a_run_at_the_end_are_counted(write, table):
    result = indep("price", "size", data=write(after_header(table, ",,,") + ",,,\n" * 40))
    assert (result.n, result.n_dropped) == (60, 0) and "skipped 41 rows with every cell empty" in result.warnings[0]


def test_comments_anywhere(write, table):
    lines = text(table).splitlines()
    comments = ["# adapted", '# a 5" step', "# 0.9, 1.1, 0.8, 1", "#12.5,1,red,2024-01-01"]
    content = "\n".join(["# setting"] * 300 + [lines[0], *comments, *lines[1:40], *comments, *lines[40:], "# took 1 s"])
    assert outcome(write(content)) == outcome(table)
    colours = table.assign(colour=table.colour.map({"red": "#f00", "dark green": "# 2", "NA": "#N/A"}))
    assert outcome(write(colours[["colour", "price", "size", "day"]])) == outcome(colours)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("titles", [{20: '"great item', 50: 'screen 15"'}, {20: '"great', 21: '15"'}, {57: '"great'}])
@pytest.mark.parametrize("place", [0, 4])
def test_plain_quotes_never_merge_rows(cli, write, table, separator, titles, place):
    titled = table.copy()
    titled.insert(place, "title", [titles.get(index, "plain") for index in range(60)])
    path = write(text(titled, sep=separator, quoting=3, quotechar="'"))
    assert cli("indep", path, "--x", "price", "--y", "size").refused(f"line {min(titles) + 2}", "--quoting off")
    assert outcome(path, quoting="off") == outcome(table)


def test_two_decimal_marks_in_one_column(cli, write, table):
    mixed = text(table[:30], sep=";") + text(table[30:], sep=";", decimal=",", header=False)
    assert cli("indep", write(mixed), "--x", "price", "--y", "colour").refused("is not a number")


def test_a_cell_that_does_hold_rows(write, table):
    nested = table.assign(note="a\n1,2,b,2024-01-01,c")
    assert outcome(write(nested), quoting="on") == outcome(table)


def test_a_row_longer_than_a_block(write, table, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    assert outcome(write(table.assign(note=["short"] * 50 + ["long " * 1000] * 10))) == outcome(table)
