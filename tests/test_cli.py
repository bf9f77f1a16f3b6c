import os
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

import kerneltest

FIELDS = """schema_version test method null_hypothesis statistic threshold pvalue alpha reject verdict effect n
n_dropped settings details warnings"""
COMMAND = [sys.executable, "-m", "kerneltest"]
NASTY = "cost [usd] $x^$ \x1b[31m"


@pytest.fixture
def ring(samples):
    return ["indep", samples / "ring.csv", "--x", "x", "--y", "y"]


def test_json_has_the_results_attributes(cli, ring, samples):
    found, table = cli(*ring, "--json").json, pd.read_csv(samples / "ring.csv")
    result = kerneltest.indep(table.x, table.y)
    assert {name: found[name] for name in FIELDS.split()} == {name: getattr(result, name) for name in FIELDS.split()}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("", 0),
        ("--fail-if rejected", 1),
        ("--fail-if not-rejected", 0),
        ("--fail-if rejected --min-effect 0.9", 0),
        ("--fail-if not-rejected --min-effect 0.9", 1),
        ("--fail-if maybe", 2),
        ("--nope", 2),
    ],
)
def test_exit_codes(cli, ring, arguments, code):
    assert cli(*ring, *arguments.split()).code == code


def test_inconclusive_says_what_to_do_and_is_no_finding(cli, samples):
    arguments = ["indep", samples / "penguins.csv", "--x", "island", "--y", "bill_length_mm"]
    ran = cli(*arguments)
    assert ran.code == 0 and "--rows independent" in " ".join(ran.out.split())
    assert cli(*arguments, "--fail-if", "rejected").code == 2


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (RuntimeError, 2), (MemoryError, 2)])
def test_only_findings_exit_one(cli, ring, monkeypatch, error, code):
    def crash(*arguments):
        raise error

    monkeypatch.setattr("kerneltest.session.run", crash)
    assert cli(*ring).code == code


@pytest.mark.parametrize("extra", [[], ["--json"]])
def test_closed_pipe(ring, extra):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *ring, *extra], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_imports_no_numerics():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "indep", "--help"], capture_output=True, text=True
    )
    assert "Example" in done.stdout and not any(name in done.stderr for name in ("numpy", "pandas", "pyarrow"))


def test_progress_bar_only_on_a_terminal(cli, samples, monkeypatch):
    monkeypatch.setattr("kerneltest.cli.output._QUIET_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    assert cli("scan", samples / "ring.csv").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Pairs" in cli("scan", samples / "ring.csv").err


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


def test_outputs_never_replace_an_input(cli, write, samples, tmp_path):
    original = (samples / "waits.csv").read_text()
    data = write(original, "data.png")
    (tmp_path / "link.json").symlink_to(data)
    arguments = ["gof", data, "--x", "minutes", "--model", "gamma"]
    assert cli(*arguments, "--plot", data).refused("is an input")
    assert cli(*arguments, "--save-model", tmp_path / "link.json").refused("is an input")
    assert cli(*arguments, "--plot", tmp_path / "no" / "p.png").refused("folder")
    assert data.read_text() == original


def test_a_failed_write_leaves_the_old_file(cli, ring, write, monkeypatch):
    old = write("old", "plot.png")

    def full_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    assert cli(*ring, "--plot", old).refused("No space")
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]
