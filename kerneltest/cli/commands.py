"""The commands: a thin skin over the library. Nothing heavy is imported until one runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import click

from kerneltest import __version__, values
from kerneltest.cli.output import progress_bars, show
from kerneltest.errors import InputError
from kerneltest.options import METHODS, default_of, flag_of, make_options, options_of

Decorator = Callable[[Callable[..., Any]], Any]
_JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
_DATA = click.argument("data")


def _columns(flag: str, help: str, required: bool = True) -> Decorator:
    return click.option(flag, multiple=True, required=required, metavar="COLUMNS", help=help)


_X = _columns("--x", "The first variable: names or globs, with commas between.")
_Y = _columns("--y", "The second variable.")


def _shared(test: str) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Any:
        for name, option in reversed(options_of(test).items()):
            default = default_of(name, test)
            help = option.help + (f"  [default: {default}]" if default or name == "seed" else "")
            metavar = "|".join(METHODS[test]) if name == "method" else option.metavar
            shape: dict[str, Any] = {"is_flag": True} if option.parse is values.flag else {"metavar": metavar}
            command = click.option(flag_of(name), name, multiple=option.repeated, help=help, **shape)(command)
        return _JSON(command)

    return decorate


def _run(
    test: str,
    paths: Sequence[str],
    variables: Mapping[str, Sequence[str]],
    given: dict[str, Any],
    model: Any = None,
) -> str:
    as_json = given.pop("as_json")
    options = make_options(test, {name: value for name, value in given.items() if value != ()})
    if list(paths).count("-") > 1:
        raise InputError("only one table can come from standard input. Save the other to a file.")
    from kerneltest.session import execute, flags_for, open_source

    with ExitStack() as cleanup, progress_bars():
        lists = flags_for({name: columns for name, columns in variables.items() if columns})
        result = execute(options, lambda: [open_source(p, p, options, cleanup) for p in paths], lists, model, paths)
    return show(result, as_json)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="kerneltest")
def kerneltest() -> None:
    """Kernel hypothesis tests for CSV and Parquet tables.

    A table is a CSV or TSV file (compressed too), a Parquet file or folder, or - for standard input.
    Exit codes: 0 the test ran, 1 --fail-if or a check failed, 2 an error.

    \b
    Example:
      kerneltest indep sample_data/ring.csv --x x --y y
    """


@kerneltest.command()
@_DATA
@_X
@_Y
@_columns("--given", "Test independence given these columns.", required=False)
@_shared("indep")
def indep(data: str, x: Sequence[str], y: Sequence[str], given: Sequence[str], **options: Any) -> str:
    """Are two groups of columns independent?

    Finds dependence of any shape between numbers, categories, dates, text or embeddings.

    \b
    Example:
      kerneltest indep sample_data/penguins.csv --x species --y body_mass_g
    """
    return _run("indep", [data], {"x": x, "y": y, "given": given}, options)


@kerneltest.command()
@_DATA
@_X
@_Y
@_shared("fsic")
def fsic(data: str, x: Sequence[str], y: Sequence[str], **options: Any) -> str:
    """Where do two groups of columns depend on each other?

    Learns a few telling locations on part of the rows, and tests them on the rest.

    \b
    Example:
      kerneltest fsic sample_data/sinusoid.csv --x x --y y
    """
    return _run("fsic", [data], {"x": x, "y": y}, options)


@kerneltest.command()
@_DATA
@_X
@_Y
@_columns("--z", "The third variable.")
@_columns("--var", "One more variable each time, up to six in all.", required=False)
@_shared("interaction")
def interaction(
    data: str, x: Sequence[str], y: Sequence[str], z: Sequence[str], var: Sequence[str], **options: Any
) -> str:
    """Do three or more variables interact?

    Finds dependence that no pair shows. The null is that they split into two independent groups.

    \b
    Example:
      kerneltest interaction sample_data/v_structure.csv --x x --y y --z z
    """
    more = {f"var{number}": [columns] for number, columns in enumerate(var, 4)}
    return _run("interaction", [data], {"x": x, "y": y, "z": z, **more}, options)


@kerneltest.command()
@_DATA
@_columns("--x", "The columns that the model describes.")
@click.option("--model", metavar="SPEC", help="A family, FILE.json, or FILE.py:function for a score.")
@_columns("--score", "Columns that hold the gradient of the log density.", required=False)
@_shared("gof")
def gof(data: str, x: Sequence[str], model: str | None, score: Sequence[str], **options: Any) -> str:
    """Do these columns follow a model?

    Families: normal, t, logistic, laplace, lognormal, exponential, gamma, beta, uniform, gmm(k=2).
    Parameters that you give are fixed, as in "t(df=5)"; the others are fitted.

    \b
    Example:
      kerneltest gof sample_data/waits.csv --x minutes --model gamma
    """
    return _run("gof", [data], {"x": x, "score": score}, options, model)


@kerneltest.command()
@click.argument("reference")
@click.argument("current")
@_columns("--x", "The columns to compare.  [default: all shared ones]", required=False)
@_shared("drift")
def drift(reference: str, current: str, x: Sequence[str], **options: Any) -> str:
    """Has the data changed?

    Compares the columns together, one by one, and by their missing values, and ranks what changed.

    \b
    Example:
      kerneltest drift sample_data/orders_reference.csv sample_data/orders_today.csv
    """
    return _run("drift", [reference, current], {"x": x}, options)


@kerneltest.command()
@_DATA
@_columns("--x", "The columns to pair up.  [default: all]", required=False)
@_columns("--y", "Test each column against these only.", required=False)
@_shared("scan")
def scan(data: str, x: Sequence[str], y: Sequence[str], **options: Any) -> str:
    """Which pairs of columns are dependent?

    Ranks the pairs by effect, with --alpha as the false discovery rate.

    \b
    Example:
      kerneltest scan sample_data/orders_reference.csv
    """
    return _run("scan", [data], {"x": x, "y": y}, options)


@kerneltest.command()
@click.argument("gate_file")
@_JSON
@click.option("--junit", metavar="FILE", help="Also write a JUnit XML report.")
@click.option("--markdown", metavar="FILE", help="Also write a Markdown report.")
def check(gate_file: str, as_json: bool, junit: str | None, markdown: str | None) -> str:
    """Run the checks of a TOML gate file.

    Exits 1 if a check fails, and 2 if one cannot run or is inconclusive.

    \b
    Example:
      kerneltest check sample_data/gate.toml
    """
    from kerneltest.gate import read_gate, run_gate
    from kerneltest.report import ci
    from kerneltest.report.files import check_outputs, write_whole

    gate = read_gate(gate_file)
    reports = [(path, write) for path, write in ((junit, ci.junit), (markdown, ci.markdown)) if path]
    check_outputs([*gate.outputs, *(path for path, _ in reports)], gate.inputs)
    with progress_bars():
        results = run_gate(gate)
    for path, write in reports:
        write_whole(path, write(results, gate.path.name))
    return show(results, as_json)
