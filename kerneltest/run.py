"""Running a test on opened tables. The library, the command and the gate file all come through here."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

from kerneltest.core.kernels import make_kernel
from kerneltest.core.parallel import Mapper
from kerneltest.core.text import text_kernels
from kerneltest.errors import InputError
from kerneltest.options import Options
from kerneltest.result import Result, Results
from kerneltest.tables.delimited import DelimitedSource
from kerneltest.tables.load import load_each, load_variables
from kerneltest.tables.source import Source

MAX_VARIABLES = 6
# For each flag, such as "--x", the names and globs given for it.
Lists = Mapping[str, Sequence[str]]


def validate(options: Options, lists: Lists, model: Any = None) -> None:
    """All that can be checked before a table is opened."""
    make_kernel(options.kernel)
    text_kernels(options.text_kernel)
    if options.test == "interaction" and len(lists) > MAX_VARIABLES:
        raise InputError(
            f"interaction takes at most {MAX_VARIABLES} variables, not {len(lists)}: the splits to test double "
            "with each. Group columns into one variable, as in --z c,d."
        )
    if options.plot and not find_spec("matplotlib"):
        raise InputError('--plot needs matplotlib. From the kerneltest folder, run: pip install ".[plot]"')
    if options.test == "gof" and (model is None) == ("--score" not in lists):
        raise InputError("gof needs either --model or --score, and not both.")


def run(options: Options, sources: Sequence[Source], lists: Lists, model: Any = None) -> Result | Results:
    if not any(isinstance(source, DelimitedSource) for source in sources):
        options.refuse("without a CSV file", "sep", "header_row", "encoding")
    # Each method is imported when it is needed, since start-up counts on small tables.
    with ExitStack() as cleanup:
        mapper = None
        if options.scheduler:
            from kerneltest.tables.cluster import connect

            mapper = connect(options.scheduler, cleanup)
        if options.test == "drift":
            return _drift(sources, lists, options, mapper)
        if options.test == "scan":
            return _scan(sources[0], lists, options)
        groups = {flag: sources[0].select(names) for flag, names in lists.items()}
        data, groups = load_variables(sources[0], groups, options, mapper)
        if options.test == "gof":
            from kerneltest.methods.gof import gof

            bounds = {sources[0].column(name): ends for name, ends in (options.bounds or {}).items()}
            return gof(data, groups["--x"], model, groups.get("--score"), bounds, options)
        if options.test == "interaction":
            from kerneltest.methods.interaction import interaction

            return interaction(data, list(groups.values()), options)
        if options.test == "fsic":
            from kerneltest.methods.fsic import fsic

            return fsic(data, groups["--x"], groups["--y"], options)
        if groups.get("--given"):
            from kerneltest.methods.conditional import conditional

            return conditional(data, groups["--x"], groups["--y"], groups["--given"], options)
        from kerneltest.methods.indep import indep

        return indep(data, groups["--x"], groups["--y"], options)


def _drift(sources: Sequence[Source], lists: Lists, options: Options, mapper: Mapper | None) -> Result:
    from kerneltest.methods.drift import drift
    from kerneltest.tables.compare import load_comparison

    found = load_comparison(sources[0], sources[1], lists.get("--x"), options, mapper)
    return drift(found.reference, found.current, found.names, found.schema, found.notes, options)


def _scan(source: Source, lists: Lists, options: Options) -> Results:
    from kerneltest.methods.scan import check_size, scan

    key = source.find(options.time or options.group or "")
    targets = source.select(lists["--y"]) if "--y" in lists else []
    columns = source.select(lists["--x"]) if "--x" in lists else [source.column(n) for n in source.names if n != key]
    columns = [name for name in columns if name not in targets]
    check_size(len(columns), len(targets))
    data, usable = load_each(source, [*columns, *targets], options)
    if targets and not set(targets) & set(usable):
        raise InputError("--y has nothing to test. " + " ".join(data.notes))
    return scan(data, [n for n in columns if n in usable], [n for n in targets if n in usable], options)
