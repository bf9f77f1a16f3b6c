"""What `kerneltest.run` needs of a command: its files, and how to get from open tables to a result."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from kerneltest.commands import Request
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.designs.candidates import under_each_design
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.features.kernels import make_kernel
from kerneltest.features.text import text_kernels
from kerneltest.io.opening import local_paths
from kerneltest.io.source import Source
from kerneltest.result import Result
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import require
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

    def under_each_design(
        self,
        test: Callable[..., Result],
        tables: Sequence[Dataset],
        variables: Sequence[Sequence[str]],
        conditional: bool = False,
    ) -> Result:
        """Run a test of these variables under each design (independent rows, a series or clusters) that may apply.

        `test` takes the keywords `data`, `design`, `features` and `null`. `conditional` says that it has --given
        columns.
        """
        check_settings_fit(tables[0], self.request.features)
        features, null = self.request.features, self.request.null
        return under_each_design(
            lambda data, design, settings: test(data=data, design=design, features=features, null=settings),
            tables,
            variables,
            null,
            conditional=conditional,
        )


def job_for(request: Request) -> BaseJob:
    """Return the request's job. Its module is imported only here, since start-up time matters on small tables."""
    return resolve_name(f"kerneltest.methods.{request.command.name}.job:Job")(request)
