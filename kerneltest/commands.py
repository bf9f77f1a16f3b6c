"""The record that describes a command. The command line, the gate file and the checks on options all follow it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from kerneltest.settings import (
    FeatureSettings,
    GateSettings,
    NullSettings,
    Option,
    OutputSettings,
    ReadSettings,
    Settings,
    flag_of,
)
from kerneltest.support import values
from kerneltest.support.errors import InputError, quoted

Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class Variable:
    """A group of columns that the user names."""

    name: str
    help: str
    required: bool = True
    # If this is not 0, the option may be given up to this many times, and each use adds a variable.
    repeats: int = 0


@dataclass(frozen=True)
class Command:
    """One command, such as `indep`: its help, its tables, its variables and its options."""

    name: str
    help: str
    example: str
    variables: Sequence[Variable]
    # This maps each of the command's positional arguments to its key in a gate file.
    tables: Mapping[str, str] = field(default_factory=lambda: {"data": "data"})
    # This one of the tables may be left out, if the other options make up for it.
    optional_table: str | None = None
    # These are the choices for --method, the default first.
    methods: Sequence[str] = ()
    # If this is true, --group with --rows series names a sampler's chains, each of which is a series.
    takes_chains: bool = False
    # The command has these groups of options beside the shared ones.
    settings: Sequence[type[Settings]] = ()
    # --help lists the commands in this order.
    place_in_help: int = 99
    # --help lists the commands that watch for changes under a separate heading.
    watches_changes: bool = False
    # This refuses options that are fine in Python but not at a shell.
    check_typed: Callable[[Mapping[str, Any]], None] | None = None
    # The command does not take these shared options.
    without: Sequence[str] = ("save_model", "save", "lag")
    # These replace the defaults of shared options.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Option]:
        """Every option that the command takes, by its name in Python."""
        options = {}
        if self.methods:
            choices = values.choice(*self.methods)
            options["method"] = Option(self.methods[0], choices, "|".join(self.methods), "The statistic.")
        for group in (*self.settings, *_SHARED):
            options |= {name: option for name, option in group.options().items() if name not in self.without}
        return options | {name: replace(options[name], default=value) for name, value in self.defaults.items()}

    def request(self, variables: Mapping[str, Any], given: Mapping[str, Any], share: float = 1.0) -> "Request":
        """Return one call of the command, with the `given` options checked and the others at their defaults.

        `share` is the fraction of alpha that this test may use, when it is one of several.
        """
        options = self.options
        chosen: dict[str, Any] = {name: option.default for name, option in options.items()} | {"share": share}
        for name, value in given.items():
            try:
                if value is not None and value is not options[name].default:
                    chosen[name] = options[name].parse(value)
            except ValueError as error:
                raise InputError(f"{flag_of(name)} must be {error}, not {quoted(value)}.") from None
        if "rows" in options:
            chained = self.takes_chains and chosen["rows"] == "series"
            # Chains are the one case in which --group may come with --rows.
            _check_combinations(chosen | ({"rows": "auto"} if chained else {}))
            chosen |= {} if chained else self._design_of(chosen)

        def settings(group: type[Settings]) -> Any:
            return group(**{item.name: chosen[item.name] for item in fields(group) if item.name in chosen})

        groups = {group: settings(group) for group in self.settings}
        request = Request(
            self, self._column_lists(variables), chosen.get("method", ""), groups, *map(settings, _SHARED)
        )
        if chosen.get("resamples", "auto") != "auto":
            request.null.require_enough_resamples(chosen["resamples"])
        return request

    def _design_of(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that follow from those that name a design's columns."""
        if chosen["group"] and chosen["time"]:
            # A command that relates no variables has only to keep each unit's rows together.
            return {"rows": "panel"} if "period" in self.options else {"rows": "clusters", "time": None}
        implied = {"group": "clusters", "time": "series", "place": "map", "period": "series", "lag": "series"}
        if name := next((name for name in implied if chosen.get(name)), None):
            return {"rows": implied[name]}
        # The copies of a counted row follow each other, but are no series.
        return {"rows": "independent"} if chosen.get("count") and chosen["rows"] == "auto" else {}

    def _column_lists(self, variables: Mapping[str, Any]) -> dict[str, list[str]]:
        """Return each variable's column names and globs. Repeats are numbered among all the variables: var4, var5."""
        named = {}
        for variable in self.variables:
            value = variables.get(variable.name)
            if value is None and variable.required:
                raise InputError(f"{self.name} needs {variable.name}.")
            if value is not None and not variable.repeats:
                named[variable.name] = value
            elif value is not None:
                most, count = len(named) + variable.repeats, len(named) + len(value)
                if count > most:
                    raise InputError(
                        f"{self.name} takes at most {most} variables, not {count}: the work doubles with each. "
                        "Group columns into one variable, as in --z c,d."
                    )
                named |= {f"{variable.name}{number}": names for number, names in enumerate(value, len(named) + 1)}
        return {
            key: [str(names)] if isinstance(names, str | int) else list(map(str, names)) for key, names in named.items()
        }


# Every command has these groups of options. They are in the order of the last fields of a Request.
_SHARED: Sequence[type[Settings]] = (GateSettings, OutputSettings, NullSettings, FeatureSettings, ReadSettings)


@dataclass(frozen=True)
class Request:
    """One checked call of a command. Only the front ends and the command's job see it whole."""

    command: Command
    # Each variable has a list of column names and globs.
    variables: Mapping[str, Sequence[str]]
    method: str
    # These are the groups of options that are special to the command, keyed by their types.
    groups: Mapping[type[Settings], Any]
    gate: GateSettings
    outputs: OutputSettings
    null: NullSettings
    features: FeatureSettings
    reading: ReadSettings

    def settings(self, group: type[Group]) -> Group:
        return self.groups[group]


def _check_combinations(chosen: Mapping[str, Any]) -> None:
    """Raise an InputError if options of different groups rule each other out."""
    if chosen.get("exact") and chosen.get("scheduler"):
        raise InputError("--scheduler is not used with --exact. Leave it out.")
    if chosen["group"] and chosen["rows"] != "auto":
        raise InputError("--rows is not used with --group, which allows for any dependence in a cluster. Leave it out.")
    for name in ("time", "period", "lag"):
        if chosen.get(name) and chosen["rows"] == "independent":
            raise InputError(f"{flag_of(name)} makes the rows a series, against --rows independent. Give one of them.")
    if chosen.get("lag") and chosen.get("count"):
        raise InputError("--lag is not used with --count, as the cases of one row have no order. Leave one out.")
    if chosen.get("period") and chosen["group"]:
        raise InputError("--period is not used with --group. In a panel, all that the units share is removed.")
    given = (name for name in ("time", "group", "period", "lag") if chosen.get(name))
    if chosen.get("place") and (other := next(given, "rows" * (chosen["rows"] != "auto"))):
        raise InputError(
            f"{flag_of(other)} is not used with --place. For places followed in time, use --group and --time."
        )
    if (
        chosen.get("null") == "asymptotic"
        and chosen["resamples"] != "auto"
        and chosen.get("method") not in ("coco", "rdc")
    ):
        raise InputError("--resamples is not used with --null asymptotic. Leave it out.")


X = Variable("x", "The first variable: names or globs, with commas between.")
Y = Variable("y", "The second variable.")
IGNORE = Variable("ignore", "Leave these columns out.", required=False)
