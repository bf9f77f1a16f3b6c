"""A baseline, where a table could stand."""

from collections.abc import Sequence

from kerneltest.errors import InputError
from kerneltest.history.baseline import Baseline
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Raw, Source
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings


class BaselineSource(Source):
    def __init__(self, label: str, baseline: Baseline) -> None:
        super().__init__(label, list(baseline.columns))
        self.baseline = baseline

    def read(self, names: Sequence[str]) -> Raw:
        raise InputError(
            f"{self.label} is a baseline, which holds no rows. It can be drift's first table, or be extended."
        )


def open_baseline(file: File, settings: ReadSettings, scratch: Scratch) -> Source:
    return BaselineSource(file.label, Baseline.parse(b"".join(file.chunks()), file.label))
