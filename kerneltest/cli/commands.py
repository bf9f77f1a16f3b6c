"""The click commands, built from each method's `Command` record. Nothing heavy is imported until one runs."""

import inspect
from typing import Any

import click

from kerneltest import __version__
from kerneltest.cli.help import GroupedCommands
from kerneltest.cli.output import running, show
from kerneltest.commands import Command
from kerneltest.methods import COMMANDS
from kerneltest.settings import OutputSettings, flag_of
from kerneltest.support import values
from kerneltest.support.errors import InputError

_JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


@click.group(cls=GroupedCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="kerneltest")
def kerneltest() -> None:
    """Find out whether columns are related, a model fits, or the data has changed.

    A table is a CSV, Parquet, JSON Lines or Arrow file, a folder or quoted glob of them, a Delta folder,
    s3://... or gs://..., book.xlsx#Sheet, shop.sqlite#orders, shop.duckdb#orders, postgresql://host/db#orders,
    or - for standard input.

    Exit codes: 0 the test ran, 1 --fail-if or a check failed, 2 an error.

    \b
    Example:
      kerneltest indep sample_data/ring.csv --x x --y y
    """


def _parameters(command: Command) -> list[click.Parameter]:
    """Return a command's click parameters: its tables, its variables and its options."""
    parameters: list[click.Parameter] = [
        click.Argument([table], required=table != command.optional_table) for table in command.tables
    ]
    for variable in command.variables:
        flags = [flag_of(variable.name)]
        parameters.append(
            click.Option(flags, multiple=True, required=variable.required, metavar="COLUMNS", help=variable.help)
        )
    for name, option in command.options.items():
        help = option.help + (f"  [default: {option.default}]" if option.default or name == "seed" else "")
        names = [flag_of(name), name]
        if option.parse is values.flag:
            parameters.append(click.Option(names, multiple=option.repeated, help=help, is_flag=True))
        else:
            parameters.append(click.Option(names, multiple=option.repeated, help=help, metavar=option.metavar))
    return parameters


def _add(command: Command) -> None:
    """Register a subcommand that runs the test, prints its result, and returns its status."""
    help = f"{inspect.cleandoc(command.help)}\n\n\b\nExample:\n  kerneltest {command.name} {command.example}"

    @kerneltest.command(command.name, params=_parameters(command), help=help)
    @_JSON
    def invoke(as_json: bool, **typed: Any) -> str:
        # Click gives () for a repeatable option that was not used.
        given = {name: value for name, value in typed.items() if value != ()}
        request = command.request(given, {name: given.get(name) for name in command.options})
        tables = {table: given[table] for table in command.tables if given[table] is not None}
        if [*tables.values(), given.get("extend")].count("-") > 1:
            raise InputError("only one table can come from standard input. Save the other to a file.")
        if command.check_typed:
            command.check_typed(given)
        from kerneltest.run import run

        with running():
            result = run(request, tables)
        return show(result, as_json)


for _command in COMMANDS.values():
    _add(_command)


@kerneltest.command()
@click.argument("gate_file")
@_JSON
@click.option("--html", metavar="FILE", help=OutputSettings.options()["html"].help)
@click.option("--markdown", metavar="FILE", help=OutputSettings.options()["markdown"].help)
@click.option("--junit", metavar="FILE", help="Write a JUnit XML report.")
@click.option("--at", metavar="WHEN", help="The batch that every check with a history expects.")
@click.option("--update", is_flag=True, help="Add each batch that passes to its baseline.")
def check(
    gate_file: str,
    as_json: bool,
    html: str | None,
    junit: str | None,
    markdown: str | None,
    at: str | None,
    update: bool,
) -> str:
    """Run the checks of a TOML gate file.

    Exits 1 if a check fails, and 2 if one cannot run or is inconclusive.

    \b
    Example:
      kerneltest check sample_data/gate.toml
    """
    from kerneltest.gate.run import run_gate

    with running():
        results = run_gate(gate_file, html, markdown, junit, at, update)
    return show(results, as_json)
