"""One table's columns as the variables of a test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.core.columns import CATEGORY, KEY, TEXT, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.parallel import Mapper
from kerneltest.errors import InputError, listing, quoted
from kerneltest.options import Options
from kerneltest.tables.kinds import ID
from kerneltest.tables.source import Source
from kerneltest.tables.survey import UNTESTABLE, Survey

MIN_ROWS = 5


def check_kind_options(sources: Sequence[Source], used: Sequence[str], options: Options) -> None:
    for name in options.as_ or {}:
        found = [source.find(name) for source in sources]
        if not any(found):
            raise InputError(sources[0].not_found(name))
        if not any(each in used or each == source.find(options.time or "") for each, source in zip(found, sources)):
            raise InputError(f"--as names {quoted(name)}, which this test does not use. Leave it out.")


def check_options_fit(data: Dataset, options: Options) -> None:
    if not any(column.kind == TEXT for column in data.sample.columns.values()):
        options.refuse("without a text column", "text_kernel")
    # Without scaling, fourth powers of the values have to fit in floating point.
    for name, (low, high) in data.extremes.items() if options.scale == "none" else ():
        if name != KEY and high > low and not 1e-12 < high - low < 1e12:
            raise InputError(
                f"column {quoted(name)} spans {high - low:.3g}, too extreme to test unscaled. Use --scale standard."
            )


def untestable(name: str, kind: str) -> InputError:
    way_out = f"Leave it out, or pass --as {name}=text to compare spellings." if kind == ID else "Leave it out."
    return InputError(f"column {quoted(name)} {UNTESTABLE[kind]}. {way_out}")


def require_rows(data: Dataset, label: str, fewest: int = MIN_ROWS) -> None:
    if data.n < fewest:
        dropped = f" after dropping {data.n_dropped:,} with missing values" if data.n_dropped else ""
        raise InputError(f"{label} has {data.n} rows{dropped}; the test needs at least {fewest}.")


def _label_range(name: str, rows: Rows) -> list[int]:
    codes = rows[name].values[rows[name].values >= 0]
    return [codes.min(), codes.max()] if len(codes) else []


def is_constant(data: Dataset, name: str) -> bool:
    column = data.sample[name]
    if column.numeric:
        low, high = data.extremes.get(name, (0, 0))
        # 0.1 + 0.2 beside 0.3 is one value.
        return high - low <= 4e-16 * max(abs(low), abs(high))
    present = column.values[~column.missing()]
    if (present != present[:1]).any():
        return False
    if column.kind == CATEGORY and not data.whole:
        return len(np.unique(data.sum(partial(_label_range, name), "Checking"))) <= 1
    return True


def load_variables(
    source: Source, groups: Mapping[str, Sequence[str]], options: Options, mapper: Mapper | None
) -> tuple[Dataset, dict[str, list[str]]]:
    """`groups` maps each flag, such as --x, to its columns. Constant columns are left out of the result."""
    owners: dict[str, str] = {}
    for flag, names in groups.items():
        for name in names:
            if owners.setdefault(name, flag) != flag:
                raise InputError(f"column {quoted(name)} is in both {owners[name]} and {flag}. Keep it in one.")
    check_kind_options([source], list(owners), options)
    survey = Survey.of(source, list(owners), options, mapper)
    readings = survey.with_labels(survey.readings)
    for name, reading in readings.items():
        if reading.kind in UNTESTABLE:
            raise untestable(name, reading.kind)
    data = survey.dataset({name: (name, reading) for name, reading in readings.items()}, list(owners), options.seed)
    require_rows(data, source.label)
    check_options_fit(data, options)
    if options.test == "gof":
        # A model describes all of its columns, and a score may well be constant.
        return data, {flag: list(names) for flag, names in groups.items()}

    constant = [name for name in owners if is_constant(data, name)]
    kept = {flag: [name for name in names if name not in constant] for flag, names in groups.items()}
    for flag, names in kept.items():
        if not names and flag != "--given":
            shown = listing([quoted(name) for name in groups[flag]])
            raise InputError(f"column {shown} is constant on the rows used, so {flag} has nothing to test.")
    notes = [f"Left out as constant: {listing(constant)}."] if constant else []
    return replace(data, notes=[*data.notes, *notes]), kept


def load_each(source: Source, names: Sequence[str], options: Options) -> tuple[Dataset, list[str]]:
    """Columns that are tested apart: no row is dropped for one of them, and untestable ones are left out."""
    check_kind_options([source], names, options)
    survey = Survey.of(source, names, options, None)
    readings = survey.with_labels(survey.readings)
    notes = [f"Left out {name}: it {UNTESTABLE[r.kind]}." for name, r in readings.items() if r.kind in UNTESTABLE]
    usable = {name: (name, reading) for name, reading in readings.items() if reading.kind not in UNTESTABLE}
    data = survey.dataset(usable, [], options.seed)
    require_rows(data, source.label)
    check_options_fit(data, options)
    constant = [name for name in usable if is_constant(data, name)]
    notes += [f"Left out as constant: {listing(constant, 20)}."] if constant else []
    return replace(data, notes=[*data.notes, *notes]), [name for name in usable if name not in constant]
