import os
import re
import subprocess
import sys

import pytest

from kerneltest.cli.commands import kerneltest

COMMAND = [sys.executable, "-m", "kerneltest"]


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


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (RuntimeError, 2), (MemoryError, 2)])
def test_only_findings_exit_one(cli, ring, monkeypatch, error, code):
    def crash(*arguments):
        raise error

    monkeypatch.setattr("kerneltest.run.run", crash)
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


@pytest.mark.parametrize("name", kerneltest.commands)
def test_help_lists_every_option_once_with_few_first(cli, name):
    text = cli(name, "--help").out
    flags = sorted(flag for own in kerneltest.commands[name].params for flag in own.opts if flag.startswith("--"))
    assert sorted(re.findall(r"(?m)^  (--[\w-]+)", text)) == flags
    first = re.findall(r"(?m)^  (--[\w-]+)", text.partition("Main options:")[2].partition("\n\n")[0])
    assert "--html" in first and len(first) <= 9 and f"\n  {name} " in cli("--help").out
