"""A table's columns with their kinds settled, ready to become a Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, KEY, NUMBER, TEXT, stack
from kerneltest.data.dataset import SAMPLE_ROWS, Dataset, Part, memory_parts
from kerneltest.data.parallel import Mapper, thread_map
from kerneltest.errors import InputError, quoted
from kerneltest.io.context import other_columns
from kerneltest.io.convert import Converter, category_strings, single_chunk
from kerneltest.io.kinds import EMPTY, ID, UNSUPPORTED, Reading, as_strings, infer, is_list, needs_values
from kerneltest.io.source import Raw, RawPart, Source, block_length
from kerneltest.progress import track
from kerneltest.settings import ReadSettings

# Labels and texts are held as Python strings, at several times their stored size.
MAX_CATEGORIES = 1_000_000
MAX_TEXT_BYTES = 1_000_000_000
# Enough values to show any spelling that is not rare.
_SURVEYED_ROWS = 50_000
UNTESTABLE = {
    EMPTY: "has no values",
    ID: "looks like an id, with a different word in each row",
    UNSUPPORTED: "is of a type that cannot be tested",
}


def _every_nth(names: Sequence[str], step: int, part: RawPart) -> list[tuple[list[pa.Array], list[int]]]:
    found = []
    for start, table in part():
        samples = []
        for name in names:
            column = single_chunk(table[name])
            if is_list(column.type):
                samples.append(column.drop_null()[:100].cast(pa.large_list(column.type.value_type)))
                continue
            strings = as_strings(column[-start % step :: step])
            # A column that is nearly empty still has to show its few values.
            samples.append(strings if strings.null_count < len(strings) else as_strings(column).drop_null()[:20])
        found.append((samples, [table[name].nbytes for name in names]))
    return found


def _labels(readings: Mapping[str, Reading], part: RawPart) -> list[list[pa.Array]]:
    return [
        [pc.unique(category_strings(single_chunk(table[name]), reading)) for name, reading in readings.items()]
        for _, table in part()
    ]


@dataclass
class Survey:
    source: Source
    raw: Raw
    readings: dict[str, Reading]
    # The --time or --group column, and how to read it.
    key: tuple[str, Reading] | None
    mapper: Mapper
    settings: ReadSettings

    @classmethod
    def of(cls, source: Source, names: Sequence[str], settings: ReadSettings, mapper: Mapper | None) -> "Survey":
        key_name = source.column(settings.key) if settings.key else None
        asked = {source.find(name): kind for name, kind in (settings.as_ or {}).items()}
        wanted = list(dict.fromkeys([*names, *([key_name] if key_name else [])]))
        raw = source.raw(wanted or source.names[:1], remote=mapper is not None)
        if not raw.rows:
            raise InputError(f"{source.label} has no rows.")
        survey = cls(source, raw, {}, None, mapper or thread_map, settings)
        samples, volumes = survey._sample([name for name in wanted if needs_values(raw.schema.field(name).type)])
        for name in wanted:
            kind = asked.get(name) if name in names or settings.time else CATEGORY
            reading = infer(raw.schema.field(name).type, samples.get(name), kind, source.decimal, settings)
            if reading.kind == TEXT and volumes.get(name, 0) > MAX_TEXT_BYTES:
                doubt = f"it holds more than the limit of {MAX_TEXT_BYTES:,} bytes of text. Test a sample of the rows."
                reading = replace(reading, doubt=doubt)
            survey.readings[name] = reading
        if key_name:
            survey.key = (key_name, survey._key_reading(key_name, settings))
        survey.readings = {name: survey.readings[name] for name in names}
        return survey

    def _key_reading(self, name: str, settings: ReadSettings) -> Reading:
        reading = self.readings[name]
        if settings.time and reading.kind not in (NUMBER, DATE):
            raise InputError(f"--time needs dates, times or numbers, and {quoted(name)} holds none of these.")
        if settings.group and reading.kind in (UNSUPPORTED, EMBEDDING):
            raise InputError(f"--group needs labels, and {quoted(name)} holds none.")
        if settings.time:
            return reading
        if self.raw.rows > SAMPLE_ROWS:
            return Reading(CLUSTER)
        return self.with_labels({name: Reading(CATEGORY)})[name]

    def _sample(self, names: list[str]) -> tuple[dict[str, pa.Array], dict[str, int]]:
        if not names:
            return {}, {}
        step = 1 if self.raw.rows <= SAMPLE_ROWS else max(1, self.raw.rows // min(_SURVEYED_ROWS, 10**7 // len(names)))
        parts = track(self.mapper(partial(_every_nth, names, step), self.raw.parts), "Looking", len(self.raw.parts))
        blocks = [block for part in parts for block in part]
        samples = {name: pa.concat_arrays([block[0][i] for block in blocks]) for i, name in enumerate(names)}
        return samples, {name: sum(block[1][i] for block in blocks) for i, name in enumerate(names)}

    def with_labels(self, readings: Mapping[str, Reading]) -> dict[str, Reading]:
        """Each category's labels from every row, in order of first appearance, after any it already has."""
        wanted = {name: reading for name, reading in readings.items() if reading.kind == CATEGORY}
        seen = {name: dict.fromkeys(reading.labels) for name, reading in wanted.items()}
        for part in self.mapper(partial(_labels, wanted), self.raw.parts) if wanted else ():
            for block in part:
                for labels, found in zip(seen.values(), block):
                    if len(labels) <= MAX_CATEGORIES:
                        labels.update(dict.fromkeys(found.drop_null().to_pylist()))
        listed = {
            name: replace(wanted[name], labels=tuple(labels)) if len(labels) <= MAX_CATEGORIES else Reading(ID)
            for name, labels in seen.items()
        }
        return {**readings, **listed}

    def dataset(self, readings: Mapping[str, tuple[str, Reading]], required: Sequence[str], offset: int = 0) -> Dataset:
        """`readings` maps each column of the result to its stored name and reading."""
        if self.key:
            readings, required = {**readings, KEY: self.key}, [*required, KEY]
        for stored, reading in readings.values():
            if reading.doubt:
                raise InputError(f"{self.source.label}, column {quoted(stored)}: {reading.doubt}")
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
        return replace(data, notes=list(self.source.notes), other_columns=others)
