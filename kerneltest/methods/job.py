"""What `kerneltest.run` needs of a command: its files, and how to get from open tables to a result."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pkgutil import resolve_name
from typing import Any

from kerneltest.commands import Request
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.designs.base import Design
from kerneltest.designs.candidates import Candidates, candidates_for, under_each_design, with_layout
from kerneltest.designs.clues import frequency_notes
from kerneltest.designs.layout import Layout
from kerneltest.designs.recognition import OrderReader, Variables
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.features.kernels import make_kernel
from kerneltest.features.text import text_kernels
from kerneltest.io.opening import local_paths
from kerneltest.io.source import Source
from kerneltest.result import Result
from kerneltest.settings import NullSettings, ReadSettings
from kerneltest.support.errors import InputError, require
from kerneltest.support.viewing import Viewable


@dataclass(frozen=True)
class BaseJob:
    """The work for one request. Each command's `job.py` has a subclass `Job`, which needs to define only `run`."""

    request: Request

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Viewable:
        """Load the columns and test them. `mapper` maps over the table's parts on a Dask cluster, if there is one."""
        raise NotImplementedError

    def validate(self) -> None:
        """Check all that can be checked before a table is opened."""
        make_kernel(self.request.features.kernel)
        text_kernels(self.request.features.text_kernel)
        if self.request.outputs.plot:
            require("matplotlib", "plot", "--plot")

    def input_files(self, tables: Sequence[Any]) -> list[Any]:
        """Return the files that the job reads, which no output may replace."""
        return [path for table in tables if isinstance(table, str | os.PathLike) for path in local_paths(table)]

    def output_files(self) -> list[str]:
        outputs = self.request.outputs
        return list(filter(None, (outputs.plot, outputs.html, outputs.markdown, outputs.save_model)))

    def opened(self, tables: Sequence[Any], open_one: Callable[[Any, ReadSettings], Source]) -> list[Source]:
        """Return the tables as sources. `open_one` opens one of them with the given settings."""
        return [open_one(table, self.request.reading) for table in tables]

    def followed_up(self, result: Any, tables: Sequence[Any], sources: Sequence[Source]) -> Any:
        """Do whatever depends on the final verdict, and return the result with a note of it."""
        return result

    def exclusive(self) -> AbstractContextManager[None]:
        """Return a context that keeps other runs away from a file that this one rewrites."""
        return nullcontext()

    def declared_layout(self, source: Source) -> Layout:
        """Return the columns that --time, --group and --place name, as the table spells them."""
        reading = self.request.reading
        place = source.select([reading.place]) if reading.place else []
        if reading.place and len(place) != 2:
            raise InputError("--place needs two columns, as in --place lon,lat.")
        time, unit = (source.column(name) if name else "" for name in (reading.time, reading.group))
        return Layout((time,) * bool(time), unit, tuple(place))

    def recognised(
        self, source: Source, tables: Sequence[Dataset], variables: Variables
    ) -> tuple[list[Dataset], Candidates]:
        """Return the tables with what their designs need, and the designs that may apply to these variables."""
        check_settings_fit(tables[0], self.request.features)
        declared = self.declared_layout(source)
        if len(variables) > 1 and (tested := set(declared.place).intersection(chain(*variables))):
            raise InputError(
                f"--place allows for all that {min(tested)} explains, so it cannot be tested. Leave one out."
            )
        candidates = candidates_for([OrderReader(table) for table in tables], variables, self.request.null, declared)
        first, *others = with_layout(tables, candidates)
        notes = frequency_notes(first, list(chain(*variables)))
        return [replace(first, notes=[*first.notes, *notes]), *others], candidates

    def under_each_design(
        self,
        test: Callable[..., Result],
        data: Dataset,
        variables: Variables,
        candidates: Candidates,
        conditional: bool = False,
    ) -> Result:
        """Run a test of these variables under each of the candidate designs.

        `test` takes the keywords `data`, `design`, `features` and `null`. `conditional` says that it has --given
        columns.
        """
        features, null = self.request.features, self.request.null

        def run(data: Dataset, design: Design, null: NullSettings) -> Result:
            return test(data=data, design=design, features=features, null=null)

        return under_each_design(run, data, variables, null, candidates, conditional)


def job_for(request: Request) -> BaseJob:
    """Return the request's job. Its module is imported only here, since start-up time matters on small tables."""
    return resolve_name(f"kerneltest.methods.{request.command.name}.job:Job")(request)
