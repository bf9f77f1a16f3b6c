"""The job that runs `scan`, from a table to a result for each pair of columns."""

import math
from collections.abc import Sequence

from kerneltest.data.parallel import Mapper
from kerneltest.designs.layout import Layout
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.io.load import Loaded, Names, check_kind_options, require_rows, untestable, without_constants
from kerneltest.io.source import Source
from kerneltest.io.survey import Survey
from kerneltest.methods.job import BaseJob
from kerneltest.methods.scan import SelectionSettings
from kerneltest.methods.scan.gaps import with_gaps_as_values
from kerneltest.methods.scan.run import scan
from kerneltest.methods.scan.select import select
from kerneltest.result import Results
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError

# This allows all the pairs of 500 columns.
MAX_PAIRS = 125_000


def load_pairs(
    source: Source,
    variables: Names,
    declared: Layout,
    settings: ReadSettings,
    mapper: Mapper | None,
    selects: bool = False,
) -> Loaded:
    """Return the table, and the usable columns of x, y and given.

    Columns are tested two at a time, so a row is dropped only if it lacks a --given value, or for --select the target.
    A column that cannot be tested is an error if the user named it, and is otherwise left out with a note.
    """
    y = source.select(variables["y"]) if "y" in variables else []
    if "x" in variables:
        x = source.select(variables["x"])
    else:
        x = [source.column(name) for name in source.names if name not in declared.names]
    ignored = source.select(variables["ignore"]) if "ignore" in variables else []
    given = source.select(variables["given"]) if "given" in variables else []
    x = [name for name in x if name not in (*y, *ignored, *given)]
    y = [name for name in y if name not in (*ignored, *given)]
    pairs = len(x) * len(y) if y else math.comb(len(x), 2)
    if pairs > MAX_PAIRS:
        raise InputError(f"scan takes at most {MAX_PAIRS:,} pairs, and this is {pairs:,}. Narrow it with --x or --y.")
    check_kind_options([source], x + y + given, settings)
    survey = Survey.of(source, x + y + given, settings, mapper)
    readings = survey.with_labels(survey.readings)
    named = source.named([*variables.get("x", ()), *variables.get("y", ())]) | set(given)
    for name, reading in readings.items():
        if reading.untestable and name in named:
            raise untestable(name, reading)
    notes = [f"Left out {name}: it {reading.untestable}." for name, reading in readings.items() if reading.untestable]
    usable = {name: (name, reading) for name, reading in readings.items() if not reading.untestable}
    data = survey.dataset(usable, [*given, *(name for name in y if selects and name in usable)])
    require_rows(data, source.label)
    columns = {"x": [name for name in x if name in usable], "y": [name for name in y if name in usable], "given": given}
    data = with_gaps_as_values(data, columns["x"]) if selects else data
    data, kept = without_constants(data, columns, notes)
    if "y" in variables and not kept["y"]:
        raise InputError("--y has nothing to test. " + " ".join(data.notes))
    return data, kept


class Job(BaseJob):
    def validate(self) -> None:
        super().validate()
        if self.request.settings(SelectionSettings).select:
            if "y" not in self.request.variables:
                raise InputError("--select needs the target. Name it with --y.")
            self.request.null.refuse("with --select", "lag", "null")
            self.request.features.refuse("with --select", "exact")

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Results:
        request = self.request
        declared, selects = self.declared_layout(sources[0]), request.settings(SelectionSettings).select
        data, columns = load_pairs(sources[0], request.variables, declared, request.reading, mapper, selects)
        check_settings_fit(data, request.features)
        x, y, given = columns["x"], columns["y"], columns["given"]
        if selects:
            if len(y) > 1:
                raise InputError(f"--select takes one target, and --y names {len(y)}. Run it for each.")
            return select(data, x, y[0], given, features=request.features, null=request.null, declared=declared)
        return scan(data, x, y, given, features=request.features, null=request.null, declared=declared)
