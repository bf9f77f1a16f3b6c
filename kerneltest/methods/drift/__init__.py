"""The `drift` command, which tests whether two tables come from one distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

from kerneltest.commands import IGNORE, Command, Variable
from kerneltest.methods.baseline import HistorySettings, RuleSettings
from kerneltest.settings import Settings, option
from kerneltest.support import values
from kerneltest.support.errors import InputError

# These kinds of sub-test exist between two tables.
TABLE_KINDS = ("joint", "values", "missing", "extremes", "schema", "pair", "learned", "rule")
# These exist between a table and a baseline of past batches.
BASELINE_KINDS = (
    "values", "missing", "extremes", "schema", "pair", "rows", "duplicates", "labels", "repeats", "rule", "freshness",
    "creep",
)  # fmt: skip
_SUBTESTS = tuple(dict.fromkeys(TABLE_KINDS + BASELINE_KINDS))


@dataclass(frozen=True)
class SubtestSettings(Settings):
    """The option that leaves out some kinds of sub-test."""

    skip: Sequence[str] | None = option(
        None,
        values.choices(*_SUBTESTS),
        "KINDS",
        f"Leave out these kinds of sub-test: {', '.join(_SUBTESTS)}.",
        repeated=True,
    )

    def skipped(self, kinds: Sequence[str], context: str) -> Sequence[str]:
        """Return the kinds to leave out, which must be among the available `kinds`.

        To accept any other would suggest a check that is never made. `context` says in the error what is compared.
        """
        for kind in self.skip or ():
            if kind not in kinds:
                raise InputError(f"there is no sub-test of {kind} {context}. Leave it out of --skip.")
        return self.skip or ()


@dataclass(frozen=True)
class ArrivalSettings(Settings):
    """The options about a batch that is judged by a history."""

    at: str | None = option(None, values.batch_name, "WHEN", "The batch that is expected: a date, today or yesterday.")
    update: bool = option(False, values.flag, "", "Add the batch to the baseline if it passes.")


COMMAND = Command(
    "drift",
    """Has the data changed?

    With one table and --batch, judges its latest batch by the rules and the forecasts that the earlier ones give.
    REFERENCE may also be a baseline of such batches. With two tables, compares the columns one by one, in pairs and all
    together, ranks what changed, and says in which rows.""",
    "sample_data/orders_reference.csv sample_data/orders_today.csv",
    [
        Variable("x", "The columns to compare.  [default: all]", required=False),
        IGNORE,
        Variable("given", "Allow for a changed mix of these columns.", required=False),
    ],
    tables={"reference": "reference", "current": "data"},
    optional_table="current",
    methods=("all", "joint"),
    without=("save_model", "save", "period", "lag"),
    settings=[HistorySettings, ArrivalSettings, RuleSettings, SubtestSettings],
    place_in_help=8,
    watches_changes=True,
)
