"""Running `baseline`, from a table of past batches to a file."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager

from kerneltest.data.parallel import Mapper
from kerneltest.history.baseline import Baseline
from kerneltest.history.upkeep import within_window
from kerneltest.io.address import Address
from kerneltest.io.source import Source
from kerneltest.methods.baseline import ExtendSettings, HistorySettings, RuleSettings
from kerneltest.methods.baseline.learn import amended, learn
from kerneltest.methods.baseline.load import load_extension, load_new, stored_baseline
from kerneltest.methods.baseline.matching import check_spelling
from kerneltest.methods.job import BaseJob
from kerneltest.support.errors import InputError
from kerneltest.support.writing import check_outputs, locked


class Job(BaseJob):
    @property
    def _extending(self) -> ExtendSettings:
        return self.request.settings(ExtendSettings)

    @property
    def _file(self) -> str | None:
        """The file that the baseline is written to: that of --save, or else the one that is extended."""
        extended = self._extending.extend
        extended_file = os.fspath(extended) if isinstance(extended, str | os.PathLike) else None
        return self.request.outputs.save or extended_file

    def validate(self) -> None:
        super().validate()
        check_spelling(self.request.settings(RuleSettings))
        if not (file := self._file):
            return
        if Address.of(file):
            raise InputError(f"a baseline is written to this machine, not to {file}. Name a file with --save.")
        if self.request.outputs.save:
            # Reports must not overwrite the baseline that is being extended. Only --save may.
            check_outputs(super().output_files(), self.input_files([self._extending.extend]))
        elif not os.path.isfile(file):
            cause = "is no file that can be rewritten" if file == "-" or os.path.exists(file) else "does not exist"
            raise InputError(f"the baseline {file} {cause}. Name its file, or one to write with --save.")

    def output_files(self) -> list[str]:
        return [*super().output_files(), *filter(None, [self._file])]

    def exclusive(self) -> AbstractContextManager[None]:
        """Return a lock on the file if a baseline is being extended, so that simultaneous runs take turns."""
        return locked(self._file) if self._file and self._extending.extend else super().exclusive()

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Baseline:
        request, settings = self.request, self.request.settings(HistorySettings)
        table = sources[0] if sources else None
        if self._extending.extend:
            baseline = stored_baseline(request, table)
            history = table and load_extension(table, baseline, request, mapper)
        elif table:
            history = load_new(table, request, mapper)
        else:
            raise InputError("name a table of past batches to learn from.")
        if history:
            baseline = learn(history, history.sizes(settings.exclude), self._extending)
        else:
            self._extending.refuse("without a table", "replace", "accept")
        baseline = amended(baseline, settings)
        if not history:
            done = {change["action"] for change in baseline.changes}
            for option, action in (("exclude", "excluded"), ("accepted", "accepted")):
                if getattr(settings, option) and action not in done:
                    first, last = (baseline.batches[index]["name"] for index in (0, -1))
                    raise InputError(f"--{option} names none of the stored batches, which run from {first} to {last}.")
            baseline = within_window(baseline)
        if self._file:
            baseline.save(self._file)
        return baseline
