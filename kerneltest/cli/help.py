"""`--help` in groups, with what most people need first."""

import click

from kerneltest.methods import COMMANDS

# Each heading has the names of its options. An option that is not listed comes first, with the command's columns.
_OPTION_GROUPS = {
    "Main options": "html plot as_json fail_if",
    "The verdict": "alpha min_effect skip",
    "More outputs": "markdown junit save_model",
    "Rules": "expect allow",
    "The history": "at update every timezone window exclude accepted replace accept",
    "If the rows depend on each other": "rows time group place period lag count",
    "For a sampler's draws": "score log_density bounds",
    "The method (the defaults suit most tables)": (
        "method locations train_fraction no_optimize kernel bandwidth scale text_kernel null resamples exact features "
        "rank seed"
    ),
    "Reading the table": "as_ sep decimal date_order header_row encoding quoting scheduler",
}


class GroupedCommand(click.Command):
    """A command whose help lists its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (parameter for parameter in self.params if isinstance(parameter, click.Option))
        records = {str(option.name): record for option in options if (record := option.get_help_record(ctx))}
        groups = [[records.pop(name) for name in names.split() if name in records] for names in _OPTION_GROUPS.values()]
        groups[0] = [*records.values(), *groups[0]]
        for heading, rows in zip(_OPTION_GROUPS, groups):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class GroupedCommands(click.Group):
    """The top-level command, whose help lists the subcommands under two headings."""

    command_class = GroupedCommand

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        on_one_table = [name for name, command in COMMANDS.items() if not command.watches_changes]
        watching = [name for name in self.commands if name not in on_one_table]
        for heading, names in (
            ("Ask about one table", on_one_table),
            ("Watch for changes, and gate a pipeline", watching),
        ):
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(11), self.commands[name].get_short_help_str(80)) for name in names])
