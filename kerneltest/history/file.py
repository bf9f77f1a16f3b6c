"""Reading and writing a baseline's file, which is JSON with a checksum.

A baseline holds summaries of past batches of a table. Its file must survive a JSON formatter, which may reorder keys
and respell numbers. Files of earlier formats are converted as they are read.
"""

import bz2
import gzip
import hashlib
import json
import lzma
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

from kerneltest.data.columns import CATEGORY
from kerneltest.support.errors import InputError
from kerneltest.support.spelling import standard_time
from kerneltest.support.writing import write_whole

FORMAT_VERSION = 2
# This text marks a file as a baseline. Its key, "about", sorts first, so it stays at the top if a formatter sorts keys.
_ABOUT = "kerneltest baseline"
_FIRST_FIELDS = ("batch", "every", "window", "columns", "ignored", "pairs", "batches")
# These are the fields that each version of the format stores.
FIELDS = {1: _FIRST_FIELDS, 2: (*_FIRST_FIELDS, "timezone", "timezone_given", "relations", "expected", "allowed")}
# The file's suffix chooses the compressor. gzip gets no time stamp, so that the same baseline gives the same bytes.
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _normalised(content: Any) -> Any:
    """Return a copy in which whole numbers are integers, since formatters may write 1.0 as 1 and -0.0 as 0."""

    def number(text: str) -> float:
        value = float(text)
        return int(value) if value.is_integer() and abs(value) < 1e15 else value

    return json.loads(json.dumps(content), parse_float=number)


def _checksum(content: Any) -> str:
    """Return a hash of the content that ignores the order of keys, and whether a number is written as 1 or 1.0."""
    all_floats = json.loads(json.dumps(content), parse_int=float)
    return hashlib.sha256(json.dumps(all_floats, sort_keys=True).encode()).hexdigest()[:16]


def _with_origins_as(kind: type, content: dict[str, Any]) -> dict[str, Any]:
    """Return a copy in which each column's origin is converted to `kind`, which is `str` or `int`.

    An origin is a huge integer that is subtracted from a column's values. It is stored as text, since a formatter would
    round so large a number.
    """
    specs = content["columns"].items()
    columns = {name: spec | {"origin": kind(spec["origin"])} if "origin" in spec else spec for name, spec in specs}
    return content | {"columns": columns}


def _packed(batch: dict[str, Any]) -> dict[str, Any]:
    """Return a batch in which the summaries within labels name their numeric columns only once, to halve the file."""
    within = batch.get("within", {})
    names = sorted({name for labels in within.values() for label in labels.values() for name in label["numbers"]})
    packed = {
        category: {
            label: [summary["rows"], *(summary["numbers"].get(name, []) for name in names)]
            for label, summary in labels.items()
        }
        for category, labels in within.items()
    }
    return batch | {"within": [names, packed]}


def _unpacked(batch: dict[str, Any]) -> dict[str, Any]:
    names, packed = batch["within"]
    within = {
        category: {
            label: {"rows": rows, "numbers": {name: figures for name, figures in zip(names, numbers) if figures}}
            for label, (rows, *numbers) in labels.items()
        }
        for category, labels in packed.items()
    }
    return batch | {"within": within}


def write_baseline(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    """Write a baseline's fields to the file, whole or not at all."""
    if (suffix := PurePath(path).suffix.lower()) in (".zst", ".lz4", ".zip"):
        raise InputError(f"a baseline cannot be written as {suffix}. Name a .json or .json.gz file with --save.")
    content = _normalised(_with_origins_as(str, fields | {"batches": list(map(_packed, fields["batches"]))}))
    head = {"about": _ABOUT, "format_version": FORMAT_VERSION, "checksum": _checksum(content)}
    head |= {key: value for key, value in content.items() if key != "batches"}
    # A line for each batch keeps a day's change to a few lines of a diff.
    lines = ",\n".join(map(_compact, content["batches"]))
    text = f'{_compact(head).removesuffix("}")},"batches":[\n{lines}\n]}}\n'
    compress = _COMPRESSORS.get(suffix, bytes)
    write_whole(path, compress(text.encode()))


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of format 1 to the current format.

    Format 1 cut times into periods in UTC, and spelt the dates among its labels as their table stored them.
    """
    for spec in content["columns"].values():
        if spec["kind"] == CATEGORY:
            spec["any_spelling"] = True
    cut_by_time = bool(content["every"])
    if content["batch"] and not cut_by_time:
        for batch in content["batches"]:
            batch["name"] = standard_time(batch["name"])
    return content | {"timezone": "UTC" if cut_by_time else None, "timezone_given": cut_by_time}


def parse_baseline(text: bytes, label: str) -> tuple[dict[str, Any], int]:
    """Return a file's fields in the current format, and the file's version. `label` names the file in errors."""
    if re.search(rb"(?m)^<{7} ", text):
        raise InputError(
            f"{label} holds the markers of a merge conflict. Keep one side whole, as with `git checkout --ours`, "
            "and add the other side's batches with --extend."
        )
    damaged = InputError(f"{label} is a damaged baseline. Restore it, or learn it again with `kerneltest baseline`.")
    try:
        # Format 1's checksum tells -0.0 from 0, and jq writes it as -0.
        record = json.loads(text, parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))
        version = record["format_version"]
        content = {key: record[key] for key in FIELDS.get(version, ())}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise damaged from None
    if not content:
        raise InputError(f"{label} has format version {version!r}. Upgrade kerneltest to read it.")
    normalised = _normalised(content)
    if record.get("checksum") != _checksum(content if version == 1 else normalised):
        raise damaged
    if version == 1:
        return _with_origins_as(int, _from_format_1(normalised)), version
    return _with_origins_as(int, normalised | {"batches": list(map(_unpacked, normalised["batches"]))}), version
