"""What accepted batches looked like, and its file."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kerneltest.errors import InputError
from kerneltest.history.summary import GAPS, ColumnSpec, LabelSummary, Summary
from kerneltest.result import PASSED, SCHEMA_VERSION
from kerneltest.viewing import Viewable
from kerneltest.writing import write_whole

FORMAT_VERSION = 1
# Its key sorts first, so the file is still known after a formatter has been over it.
ABOUT = "kerneltest baseline"
DEFAULT_WINDOW = 60
_STORED = ("batch", "every", "window", "columns", "ignored", "pairs", "batches")


@dataclass(frozen=True, repr=False)
class Baseline(Viewable):
    """Summaries of accepted batches, oldest first. `kerneltest.drift(baseline, current)` judges a new one by them."""

    # The column that names the batches, and the period if it holds times. With neither, each file was a batch.
    batch: str | None
    every: str | None
    window: int
    columns: dict[str, ColumnSpec]
    # The history's other columns, which are no news in a batch.
    ignored: list[str]
    pairs: list[list[str]]
    batches: list[Summary]
    warnings: list[str] = field(default_factory=list, compare=False)
    status = PASSED

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, whole or not at all."""
        stored = {key: getattr(self, key) for key in _STORED}
        head = {"about": ABOUT, "format_version": FORMAT_VERSION, "checksum": _checksum(stored)}
        head |= {key: value for key, value in stored.items() if key != "batches"}
        # A line for each batch keeps a day's change to two lines of a diff.
        lines = ",\n".join(_compact(summary) for summary in self.batches)
        write_whole(path, f'{_compact(head)[:-1]},"batches":[\n{lines}\n]}}\n'.encode())

    @classmethod
    def parse(cls, content: bytes, label: str) -> "Baseline":
        damaged = InputError(
            f"{label} is a damaged baseline. Restore it, or learn it again with `kerneltest baseline`."
        )
        try:
            record = json.loads(content)
            version, checksum = record["format_version"], record.get("checksum")
            stored = {key: record[key] for key in _STORED} if version == FORMAT_VERSION else None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise damaged from None
        if stored is None:
            raise InputError(f"{label} has format version {version!r}. Upgrade kerneltest to read it.")
        if checksum != _checksum(stored):
            raise damaged
        return cls(**stored)

    def to_dict(self) -> dict[str, Any]:
        """What `kerneltest baseline --json` prints."""
        return {
            "schema_version": SCHEMA_VERSION,
            "batches": [{"name": own["name"], "rows": own["rows"]} for own in self.batches],
            "window": self.window,
            "kinds": {name: spec["kind"] for name, spec in self.columns.items() if spec["kind"] != GAPS},
            "left_out": {name: spec["reason"] for name, spec in self.columns.items() if spec["kind"] == GAPS},
            "pairs": self.pairs,
            "status": self.status,
            "warnings": self.warnings,
        }

    def only(self, names: Collection[str]) -> "Baseline":
        """With these columns alone."""
        if all(name in names for name in self.columns):
            return self
        kept = [index for index, pair in enumerate(self.pairs) if all(name in names for name in pair)]
        batches: list[Any] = [
            {
                **own,
                "columns": {n: c for n, c in own["columns"].items() if n in names},
                "pairs": [own["pairs"][i] for i in kept],
                "within": _within_only(own.get("within", {}), names),
            }
            for own in self.batches
        ]
        return replace(
            self,
            columns={name: spec for name, spec in self.columns.items() if name in names},
            ignored=[*self.ignored, *(name for name in self.columns if name not in names)],
            pairs=[self.pairs[index] for index in kept],
            batches=batches,
        )

    def extended(self, summaries: Sequence[Summary]) -> "Baseline":
        """A batch is known by its name, and a later version replaces it. A file is known by its rows."""
        known = {own["name"] if self.batch else own["fingerprint"]: own for own in self.batches}
        for summary in summaries:
            key = summary["name"] if self.batch else summary["fingerprint"]
            if key not in known or known[key]["fingerprint"] != summary["fingerprint"]:
                known[key] = summary
        batches = [known[name] for name in sorted(known)] if self.every else list(known.values())
        return replace(self, batches=batches[-self.window :])


def _within_only(within: dict[str, dict[str, LabelSummary]], names: Collection[str]) -> dict[str, Any]:
    def cut(own: LabelSummary) -> LabelSummary:
        return {**own, "numbers": {name: values for name, values in own["numbers"].items() if name in names}}

    return {by: {label: cut(own) for label, own in labels.items()} for by, labels in within.items() if by in names}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _checksum(stored: dict[str, Any]) -> str:
    """Of the content, however it is laid out."""
    numbers_alike = json.loads(json.dumps(stored), parse_int=float)
    return hashlib.sha256(json.dumps(numbers_alike, sort_keys=True).encode()).hexdigest()[:16]
