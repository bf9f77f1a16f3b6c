"""Settling the kind of each column of a table from its values, and then reading the table as a Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, KEY, NUMBER, TEXT, stack
from kerneltest.data.dataset import SAMPLE_ROWS, Dataset, Part, memory_parts
from kerneltest.data.parallel import Mapper, thread_map
from kerneltest.io.arrow_types import single_chunk
from kerneltest.io.context import other_columns
from kerneltest.io.convert import Converter, distinct_labels
from kerneltest.io.kinds import (
    EXACT_INTEGERS,
    ID,
    UNSUPPORTED,
    Reading,
    holds_strings,
    infer,
    kind_of_words,
    needs_values,
)
from kerneltest.io.sampling import MAX_TEXT_BYTES, Sample, draw_samples
from kerneltest.io.source import MAX_EMBEDDING_NUMBERS, EmptyTable, Raw, RawPart, Source, block_length, too_many_numbers
from kerneltest.io.strings import without_missing_words
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError, quoted

# A column with more labels is taken for an id. Labels are held as Python strings, at several times their stored size.
MAX_CATEGORIES = 1_000_000
# A column's kind is inferred from about this many rows, which is enough to show any spelling that is not rare.
_SURVEYED_ROWS = 50_000
# A sample with fewer filled cells is too small to go by, so the column is sampled again at a higher rate.
_FEW_VALUES = 1000


def asked_kinds(source: Source, settings: ReadSettings) -> dict[str, str]:
    """Return the kinds that --as gives, by the source's own spelling of each column."""
    return {found: kind for name, kind in (settings.as_ or {}).items() if (found := source.find(name))}


def _labels(readings: Mapping[str, Reading], part: RawPart) -> list[list[pa.Array]]:
    """Return the distinct labels of each column, for each block of a part."""
    return [
        [distinct_labels(single_chunk(table[name]), reading) for name, reading in readings.items()]
        for _, table in part()
    ]


def _huge_integers(raw: Raw, names: Sequence[str]) -> list[str]:
    """Return the columns of whole numbers that are too large for floating point to hold exactly.

    Ids and clocks are huge throughout, so a streamed table is only looked at near its ends and its middle.
    """
    types = {name: raw.schema.field(name).type for name in names}
    wide = [n for n, kind in types.items() if kind in (pa.int64(), pa.uint64()) or getattr(kind, "scale", None) == 0]
    if not wide:
        return []
    indices = {0, len(raw.parts) // 2, len(raw.parts) - 1} if raw.streamed else range(len(raw.parts))
    huge = set()
    for index in indices:
        _, table = next(iter(raw.parts[index]()))
        extremes = {name: pc.min_max(table[name]).as_py().values() for name in wide}
        huge |= {name for name in wide if any(abs(end or 0) > EXACT_INTEGERS for end in extremes[name])}
    return [name for name in wide if name in huge]


@dataclass
class Survey:
    """Some columns of a table, each with a `Reading`: its kind, and the rule for converting its values."""

    source: Source
    raw: Raw
    mapper: Mapper
    settings: ReadSettings
    # The share of the rows that is sampled to infer a column's kind.
    share: float
    readings: dict[str, Reading] = field(default_factory=dict)
    # The --time or --group column, and how to read it.
    key: tuple[str, Reading] | None = None
    samples: dict[str, Sample] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, names: Sequence[str], settings: ReadSettings, mapper: Mapper | None) -> "Survey":
        """Survey the named columns, and the --time or --group column. `mapper` is Dask's, or None for threads."""
        key_name = source.column(settings.key) if settings.key else None
        asked = asked_kinds(source, settings)
        wanted = list(dict.fromkeys([*names, *([key_name] if key_name else [])]))
        raw = source.raw(wanted or source.names[:1], remote=mapper is not None)
        if not raw.rows:
            raise EmptyTable(f"{source.label} has no rows.")
        open_kinds = [name for name in wanted if needs_values(raw.schema.field(name).type)]
        share = 1 if raw.rows <= SAMPLE_ROWS else min(_SURVEYED_ROWS, 10**7 // max(len(open_kinds), 1)) / raw.rows
        survey = cls(source, raw, mapper or thread_map, settings, min(share, 1))
        survey.sample(open_kinds + _huge_integers(raw, wanted))
        kinds = {name: asked.get(name) if name in names or settings.time else CATEGORY for name in wanted}
        survey._infer(kinds)
        if key_name:
            survey.key = (key_name, survey._key_reading(key_name, settings))
        survey.readings = {name: survey.readings[name] for name in names}
        return survey

    def sample(self, names: Sequence[str]) -> list[Sample]:
        """Return a sample of each of these columns. Each is drawn only once."""
        shares = {name: self.share for name in names if name not in self.samples}
        self.samples |= draw_samples(self.source.label, self.raw, shares, self.mapper)
        return [self.samples[name] for name in names]

    def _infer(self, asked: Mapping[str, str | None]) -> None:
        """Set each column's reading from a sample, and then from all rows wherever those could say otherwise."""
        types = {name: self.raw.schema.field(name).type for name in asked}

        def reading(name: str, sample: Sample | None) -> Reading:
            return infer(types[name], sample, asked[name], self.source.decimal, self.settings)

        sampled_words = [name for name in asked if self.share < 1 and holds_strings(types[name])]
        filled = {name: len(self.samples[name].present) for name in sampled_words}
        sparse = {
            name: min(1, self.share * _SURVEYED_ROWS / (count + 1))
            for name, count in filled.items()
            if count < _FEW_VALUES
        }
        resampled = draw_samples(self.source.label, self.raw, sparse, self.mapper, only_present=True)
        self.readings = {name: reading(name, resampled.get(name) or self.samples.get(name)) for name in asked}
        for name in self.readings:
            if self.readings[name].kind == TEXT and name in self.samples:
                self.samples[name].check_size(self.source.label, name, labels_too=True)
        # Only short values need a look at every row. Sentences are text however often they repeat.
        short = [
            name for name in sampled_words if self.samples[name].size <= 40 * self.raw.rows and name not in resampled
        ]
        unsure = [
            name
            for name in short
            if self.readings[name].ambiguity or (self.readings[name].kind in (TEXT, ID) and not asked[name])
        ]
        for name, values in self.distinct(unsure).items():
            if values is not None and self.readings[name].ambiguity:
                again = reading(name, Sample([values]))
                self.readings[name] = again if again.kind == self.readings[name].kind else self.readings[name]
            elif values is not None:
                self.readings[name] = Reading(kind_of_words(values, self.raw.rows - self.samples[name].empty))

    def _key_reading(self, name: str, settings: ReadSettings) -> Reading:
        """Return how to read the --time or --group column."""
        reading = self.readings[name]
        if settings.time and reading.kind not in (NUMBER, DATE):
            raise InputError(f"--time needs dates, times or numbers, and {quoted(name)} holds none of these.")
        if settings.group and reading.kind in (UNSUPPORTED, EMBEDDING):
            raise InputError(f"--group needs labels, and {quoted(name)} holds none.")
        if settings.time:
            # No origin is subtracted, so that two tables' times share one axis.
            return replace(reading, origin=None)
        if self.raw.rows > SAMPLE_ROWS:
            return Reading(CLUSTER)
        return self.with_labels({name: Reading(CATEGORY)})[name]

    def distinct(self, names: Sequence[str]) -> dict[str, pa.Array | None]:
        """Return each column's distinct values from every row, or None for a column that has too many."""
        found = self.with_labels(dict.fromkeys(names, Reading(CATEGORY)))
        values: dict[str, pa.Array | None] = dict.fromkeys(found)
        for name, reading in found.items():
            if reading.kind != ID:
                values[name] = without_missing_words(pa.array(reading.labels, pa.string())).drop_null()
        return values

    def with_labels(self, readings: Mapping[str, Reading]) -> dict[str, Reading]:
        """Return the readings with each category's labels from every row. One with too many becomes an id.

        The labels come in order of first appearance, after any that the reading already has.
        """
        wanted = {
            name: reading for name, reading in readings.items() if reading.kind == CATEGORY and not reading.presence
        }
        if not wanted:
            return dict(readings)
        seen = {name: dict.fromkeys(reading.labels) for name, reading in wanted.items()}
        overflowing: set[str] = set()
        for blocks in self.mapper(partial(_labels, wanted), self.raw.parts):
            for block in blocks:
                for name, found in zip(wanted, block):
                    if name in overflowing:
                        continue
                    seen[name].update(dict.fromkeys(found.to_pylist()))
                    # Long labels reach the limit on text before the limit on their number.
                    if len(seen[name]) > min(MAX_CATEGORIES, MAX_TEXT_BYTES * (len(found) + 1) // (found.nbytes + 1)):
                        overflowing.add(name)
            if overflowing == set(wanted):
                break
        listed = {n: Reading(ID) if n in overflowing else replace(wanted[n], labels=tuple(seen[n])) for n in wanted}
        return {**readings, **listed}

    def dataset(self, readings: Mapping[str, tuple[str, Reading]], required: Sequence[str], offset: int = 0) -> Dataset:
        """Return the rows that have a value in every `required` column, as a Dataset.

        `readings` maps each column of the result to its stored name and its reading. `offset` is added to the rows'
        positions, when this table follows another.
        """
        if self.key:
            readings, required = {**readings, KEY: self.key}, [*required, KEY]
        for stored, reading in readings.values():
            if reading.ambiguity:
                raise InputError(f"{self.source.label}, column {quoted(stored)}: {reading.ambiguity}")
            if reading.width * min(self.raw.rows, SAMPLE_ROWS) > MAX_EMBEDDING_NUMBERS:
                raise too_many_numbers(stored)
        converter = Converter(self.source.label, readings, offset)
        parts: Sequence[Part] = [partial(converter.rows_of, part) for part in self.raw.parts]
        if not self.raw.streamed:
            rows = stack([block for blocks in thread_map(lambda part: list(part()), parts) for block in blocks])
            used = pa.schema([self.raw.schema.field(stored) for stored, _ in readings.values()])
            parts = memory_parts(rows, block_length(used, len(rows)))
        data = Dataset.scan(parts, self.raw.rows, required, self.settings.seed, self.mapper)
        known = [stored for stored, _ in readings.values()]
        remote = None if self.mapper is thread_map else self.mapper
        others = partial(other_columns, self.source, known, self.settings, remote, offset)
        origin_notes = (
            f"{stored} is shown less {reading.origin}, as floating point could not tell its values apart."
            for stored, reading in readings.values()
            if reading.origin and not offset
        )
        return replace(data, notes=[*self.source.notes, *origin_notes], other_columns=others, names=self.source.names)
