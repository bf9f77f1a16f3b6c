"""One run, from a request to a result and its files. The library, the command and the gate file all come here."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from kerneltest.commands import Request
from kerneltest.io.cluster import connect
from kerneltest.io.opening import open_table
from kerneltest.io.source import TEXT_OPTIONS, Source
from kerneltest.io.sources.frames import FrameSource
from kerneltest.methods.job import job_for
from kerneltest.result import Result, Results
from kerneltest.settings import OutputSettings
from kerneltest.support.errors import InputError
from kerneltest.support.viewing import Viewable
from kerneltest.support.writing import check_outputs, write_whole


def run(request: Request, tables: Mapping[str, Any]) -> Viewable:
    """Open the tables, run the request on them, write its files, and return its result.

    Each table is a path, or values in memory that messages will call by their key in `tables`.
    """
    job = job_for(request)
    job.validate()
    if outputs := job.output_files():
        check_outputs(outputs, job.input_files(list(tables.values())))
    with ExitStack() as cleanup:
        labels = {id(table): label for label, table in tables.items()}
        given = list(tables.values())
        sources = job.opened(given, lambda table, reading: open_table(table, reading, cleanup, labels[id(table)]))
        with job.exclusive():
            result = job.followed_up(run_on(request, sources), given, sources)
    report(result, request.outputs, f"{request.command.name}: {' and '.join(source.label for source in sources)}")
    return result


def report(result: Viewable, outputs: OutputSettings, title: str) -> None:
    """Write the plot and the reports that were asked for. A format's library is loaded only if it is needed."""
    if outputs.plot:
        from kerneltest.report.plots.figure import image_of

        write_whole(outputs.plot, image_of(result, outputs.plot.lower()[-3:]))
    if outputs.markdown:
        from kerneltest.report import markdown

        write_whole(outputs.markdown, markdown.page(result, f"kerneltest {title}").encode())
    if outputs.html:
        from kerneltest.report import html

        write_whole(outputs.html, html.page(result, f"kerneltest {title}").encode())


def run_on(request: Request, sources: Sequence[Source]) -> Viewable:
    """Run a request on tables that are open, and give the result the status that --fail-if asks for."""
    grams = frozenset().union(*(source.grams for source in sources if isinstance(source, FrameSource)))
    if grams and len(sources) > 1:
        raise InputError("a Gram matrix relates the rows of one table. Test it with indep, against each row's table.")
    if sources and isinstance(sources[0], FrameSource) and (request.features.exact or request.features.rank):
        sources[0].use_whole_grams()
    request = replace(request, features=replace(request.features, grams=grams))
    unused = (name for name in TEXT_OPTIONS if not any(name in source.takes for source in sources))
    request.reading.refuse("without a CSV file", *unused)
    with ExitStack() as cleanup:
        for source in sources:
            cleanup.callback(source.finish)
        mapper = connect(request.reading.scheduler, cleanup) if request.reading.scheduler else None
        if request.reading.count:
            from kerneltest.io.sources.counted import CountedSource

            sources = [CountedSource(each, request.reading) if each.names else each for each in sources]
        result = job_for(request).run(sources, mapper)
    gate = request.gate
    return result.judged(gate.fail_if, gate.min_effect) if isinstance(result, Result | Results) else result
