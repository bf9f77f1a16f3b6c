"""The public functions. Each option is a keyword named after its flag, with the same default."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Literal, ParamSpec, Protocol, TypeAlias, TypeVar

import pandas as pd
from numpy.typing import ArrayLike

from kerneltest.features.gram import Gram
from kerneltest.gate.run import run_gate
from kerneltest.history.baseline import Baseline
from kerneltest.io.sources.frames import are_names, gather, with_values
from kerneltest.methods import COMMANDS
from kerneltest.methods.backtest.details import Backtest
from kerneltest.methods.drift.details import DriftDetails
from kerneltest.methods.fit.details import Ranking
from kerneltest.methods.fsic.details import FsicDetails
from kerneltest.methods.gof.details import GofDetails
from kerneltest.methods.graph.details import GraphResults
from kerneltest.methods.indep.details import IndepDetails
from kerneltest.methods.interaction.details import InteractionDetails
from kerneltest.result import Result, Results
from kerneltest.run import run
from kerneltest.settings import flag_of
from kerneltest.support.errors import InputError, suggestion


class ArrowStream(Protocol):
    """A Polars frame, a DuckDB relation, or an Arrow table or reader."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Distribution(Protocol):
    """One of scipy.stats."""

    def cdf(self, x: Any, /, *parameters: Any) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
ModelSpec: TypeAlias = FilePath | Mapping[str, Any] | Distribution
Columns: TypeAlias = str | Sequence[str]
Values: TypeAlias = ArrayLike | pd.DataFrame | ArrowStream | Gram | Columns
Table: TypeAlias = FilePath | pd.DataFrame | ArrowStream | Mapping[str, ArrayLike | Gram] | ArrayLike
Kinds: TypeAlias = Mapping[str, str] | Columns
FailIf: TypeAlias = Literal["rejected", "not-rejected"] | None
RowOrder: TypeAlias = Literal["auto", "independent", "series"]
NullName: TypeAlias = Literal["auto", "permutation", "bootstrap", "asymptotic"]
Resamples: TypeAlias = int | Literal["auto"]
Bandwidth: TypeAlias = float | Literal["auto", "median"]
Scaling: TypeAlias = Literal["normal-scores", "standard", "none"]
Approximation: TypeAlias = Literal["auto", "cholesky", "nystrom", "fourier"]
Quoting: TypeAlias = Literal["auto", "on", "off"]
Period: TypeAlias = Literal["hour", "day", "week", "month"]
BatchName: TypeAlias = str | int | date
Batches: TypeAlias = BatchName | Sequence[BatchName]
Edges: TypeAlias = FilePath | Iterable[str] | Iterable[Sequence[str]]
Rules: TypeAlias = str | Sequence[str]
_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def _command(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Put the options' help in a function's docstring, and make an unknown keyword an InputError that suggests one."""
    command, parameters = COMMANDS[function.__name__], inspect.signature(function).parameters
    entries = (
        f"{name} : {option.metavar or 'bool'}, default {option.default!r}\n    {option.help}"
        for name, option in command.options.items()
        if name in parameters and parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    )
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", "\n".join(entries))

    @functools.wraps(function)
    def checked(*values: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        for name in keywords.keys() - parameters.keys():
            if any(name in other.options for other in COMMANDS.values()):
                raise InputError(f"{flag_of(name)} is not used by {command.name}. Leave it out.")
            raise InputError(f"unknown option {name!r}. {suggestion(name, command.options)}")
        return function(*values, **keywords)

    return checked


@_command
def indep(
    x: Values,
    y: Values,
    given: Values | None = None,
    *,
    data: Table | None = None,
    method: Literal["hsic", "coco", "rdc"] = "hsic",
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: Values | None = None,
    group: Values | None = None,
    place: Values | None = None,
    period: float | Literal["none"] | None = None,
    lag: int | str | tuple[int, int] | range | None = None,
    count: Values | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    scale: Scaling = "normal-scores",
    text_kernel: str = "auto",
    null: NullName = "auto",
    resamples: Resamples = "auto",
    exact: bool = False,
    features: Approximation = "auto",
    rank: int | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Result[IndepDetails]:
    """Test the null that x is independent of y, or independent of y given other columns.

    Parameters
    ----------
    x, y : array, Series, DataFrame or Gram
        The two variables, paired by position. With `data`, column names or globs. An array of three or more
        dimensions, such as images, is one embedding.
    given : array, Series or DataFrame, optional
        Columns to allow for.
    data : path, address, DataFrame or Arrow stream, optional
        The table that holds the columns. A large file is streamed.

    Returns
    -------
    Result
        `details` holds `singular_values`, or with `given`, `varies_with_given`.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Gretton et al. (2005, 2007) for HSIC and COCO; Lopez-Paz et al. (2013) for RDC; Strobl et al. (2019) for `given`.

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> x, noise = np.random.default_rng(0).standard_normal((2, 200))
    >>> kerneltest.indep(x, x**2 + noise).verdict
    'rejected'
    """
    return _on_variables("indep", locals())


@_command
def fsic(
    x: Values,
    y: Values,
    *,
    data: Table | None = None,
    locations: int = 10,
    train_fraction: float = 0.5,
    no_optimize: bool = False,
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: Values | None = None,
    group: Values | None = None,
    place: Values | None = None,
    period: float | Literal["none"] | None = None,
    count: Values | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    scale: Scaling = "normal-scores",
    text_kernel: str = "auto",
    null: NullName = "auto",
    resamples: Resamples = "auto",
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Result[FsicDetails]:
    """Test the null that x is independent of y, and say where they depend on each other.

    Parameters
    ----------
    x, y : array, Series or DataFrame
        The two variables, paired by position. With `data`, column names or globs.
    data : path, address, DataFrame or Arrow stream, optional
        The table that holds the columns. A large file is streamed.

    Returns
    -------
    Result
        `details` holds the `locations`, strongest first.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Jitkrittum, Szabó and Gretton (2017).

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> x, noise = np.random.default_rng(0).standard_normal((2, 500))
    >>> result = kerneltest.fsic(x, x**2 + noise, locations=3)
    >>> result.verdict, len(result.details["locations"])
    ('rejected', 3)
    """
    return _on_variables("fsic", locals())


@_command
def interaction(
    x: Values,
    y: Values,
    z: Values,
    *more: Values,
    data: Table | None = None,
    method: Literal["auto", "factorisation"] = "auto",
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: Values | None = None,
    group: Values | None = None,
    place: Values | None = None,
    period: float | Literal["none"] | None = None,
    count: Values | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    scale: Scaling = "normal-scores",
    text_kernel: str = "auto",
    null: NullName = "auto",
    resamples: Resamples = "auto",
    exact: bool = False,
    features: Approximation = "auto",
    rank: int | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Result[InteractionDetails]:
    """Test the null that three to six variables split into two independent groups.

    Parameters
    ----------
    x, y, z, *more : array, Series, DataFrame or Gram
        The variables, paired by position. With `data`, column names or globs.
    data : path, address, DataFrame or Arrow stream, optional
        The table that holds the columns. A large file is streamed.

    Returns
    -------
    Result
        `details` holds a sub-test for each split, and for three variables each pair's test.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Sejdinovic, Gretton and Bergsma (2013); Streitberg (1990).

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> x, y = np.random.default_rng(0).standard_normal((2, 200))
    >>> kerneltest.interaction(x, y, np.sign(x * y)).details["possible_splits"]
    []
    """
    return _on_variables("interaction", locals())


@_command
def gof(
    x: Values,
    model: ModelSpec | Callable[[Any], ArrayLike] | None = None,
    score: Values | Callable[[Any], ArrayLike] | None = None,
    *,
    data: Table | None = None,
    given: Values | None = None,
    log_density: bool | Callable[[Any], ArrayLike] = False,
    method: Literal["auto", "ksd", "mmd"] = "auto",
    bounds: Mapping[str, tuple[float | None, float | None] | str] | Columns | None = None,
    save_model: FilePath | None = None,
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: Values | None = None,
    group: Values | None = None,
    place: Values | None = None,
    count: Values | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    kernel: str = "imq",
    bandwidth: Bandwidth = "auto",
    scale: Literal["standard", "none"] = "standard",
    null: Literal["auto", "bootstrap"] = "auto",
    resamples: Resamples = "auto",
    exact: bool = False,
    rank: int | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Result[GofDetails]:
    """Test the null that the rows were drawn from a model.

    Parameters
    ----------
    x : array, Series or DataFrame
        The columns that the model describes. With `data`, column names or globs.
    model : str, path or distribution, optional
        A family such as "normal", "t(df=5)" or "poisson(mean=@forecast)", whose other parameters are fitted; a model
        file; or a distribution of scipy.stats, frozen or not.
    score : array or function, optional
        In place of `model`, the gradient of the log density: its values at the rows, or a function from an
        (n, d) array to them. Or give `log_density` a function of such an array, or of one row.
    data : path, address, DataFrame or Arrow stream, optional
        The table that holds the columns. A large file is streamed.
    given : array, Series or DataFrame, optional
        Also test whether the errors depend on these columns.

    Returns
    -------
    Result
        `details` holds the fitted `model`, the `findings` and the `worst_regions`.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Chwialkowski et al. (2016); Liu et al. (2016); Key et al. (2025) for fitted models.

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> kerneltest.gof(np.random.default_rng(0).exponential(size=400), "normal").verdict
    'rejected'
    """
    if sum(argument is not None for argument in (model, score)) + callable(log_density) > 1:
        raise InputError("gof needs one of model, score and a log_density function, and no more.")
    if callable(log_density):
        model, log_density = log_density, True
    elif callable(score):
        model, score = score, None
    return _on_variables("gof", locals())


@_command
def fit(
    x: Values,
    model: ModelSpec | Sequence[ModelSpec] | None = None,
    *,
    data: Table | None = None,
    save_model: FilePath | None = None,
    alpha: float = 0.05,
    rows: RowOrder = "auto",
    time: Values | None = None,
    group: Values | None = None,
    place: Values | None = None,
    count: Values | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    resamples: Resamples = "auto",
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Ranking:
    """Rank models of one column by AIC, and test each one's fit.

    Parameters
    ----------
    x : array or Series
        The column. With `data`, its name.
    model : one model or a list of them, optional
        As for `gof`. By default, every family that suits the column.
    data : path, address, DataFrame or Arrow stream, optional
        The table that holds the column.

    Returns
    -------
    Results
        One for each model, the best first, with `model`, `aic` and `pvalue_against_best` in its `details`. `unfitted`
        lists the others, each with its reason. `save_model` writes the best.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Akaike (1974); Vuong (1989).

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> kerneltest.fit(np.random.default_rng(0).lognormal(size=400), ["gamma", "lognormal"])[0].details["spec"]
    'lognormal'
    """
    return _on_variables("fit", locals())


@_command
def drift(
    reference: Table | Baseline,
    current: Table | None = None,
    x: Columns | None = None,
    *,
    ignore: Columns | None = None,
    given: Columns | None = None,
    batch: str | None = None,
    every: Period | None = None,
    timezone: str | None = None,
    window: int | None = None,
    exclude: Batches = (),
    accepted: Batches = (),
    at: BatchName | None = None,
    update: bool = False,
    expect: Rules = (),
    allow: Rules = (),
    skip: Columns | None = None,
    method: Literal["all", "joint"] = "all",
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: str | None = None,
    group: str | None = None,
    place: Columns | None = None,
    count: str | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    scale: Scaling = "normal-scores",
    text_kernel: str = "auto",
    null: NullName = "auto",
    resamples: Resamples = "auto",
    exact: bool = False,
    features: Approximation = "auto",
    rank: int | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Result[DriftDetails]:
    """Test the null that a batch is like those before it, or that two tables come from one distribution.

    Parameters
    ----------
    reference, current : path, DataFrame or array
        The tables. Large files are streamed. The reference may be a `Baseline`, or its file. With `batch` and no
        `current`, the reference's latest batch is judged by its earlier ones.
    x : str or list of str, optional
        Names or globs of the columns to compare. By default, all of the reference's.
    ignore : str or list of str, optional
        Columns to leave out.
    given : str or list of str, optional
        Columns whose changed mix is allowed for.

    Returns
    -------
    Result
        `details` holds the ranked `subtests`, the `segments` and rows where the change lies, and changes of schema.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Gretton et al. (2012); Kübler et al. (2022) for the learned witness.

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> before, after = np.random.default_rng(0).standard_normal((2, 300, 3))
    >>> kerneltest.drift(before, after + [0, 1, 0]).details["subtests"][0]["column"]
    'x1'
    """
    tables = {"the data": reference} if current is None else {"the reference": reference, "the current table": current}
    return _on_tables("drift", locals(), tables)


@_command
def scan(
    frame: Table,
    x: Columns | None = None,
    y: Values | None = None,
    *,
    ignore: Columns | None = None,
    given: Columns | None = None,
    select: bool = False,
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: str | None = None,
    group: str | None = None,
    place: Columns | None = None,
    period: float | Literal["none"] | None = None,
    lag: int | str | tuple[int, int] | range | None = None,
    count: str | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    scale: Scaling = "normal-scores",
    text_kernel: str = "auto",
    null: NullName = "auto",
    resamples: Resamples = "auto",
    exact: bool = False,
    features: Approximation = "auto",
    rank: int | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Results:
    """Test each pair of columns for independence, with `alpha` as the false discovery rate.

    Parameters
    ----------
    frame : path, DataFrame or array
        The table.
    x : str or list of str, optional
        Names or globs of the columns to pair up. By default, all.
    y : str, list of str, array, Series or DataFrame, optional
        Test each column against these only: names, or for a table in memory, values paired with its rows by position.
    ignore : str or list of str, optional
        Columns to leave out.
    given : str or list of str, optional
        Test each pair given these columns.

    Returns
    -------
    Results
        One for each pair, largest effect first, with `x`, `y` and `pvalue_adjusted`. With `select`, the selected
        columns come first, and `details` holds `selected` and `covered_by`.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Gretton et al. (2005, 2007); Benjamini and Hochberg (1995).

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> a, b, noise = np.random.default_rng(0).standard_normal((3, 200))
    >>> strongest = kerneltest.scan({"a": a, "b": b, "c": a**2 + noise})[0]
    >>> strongest.x, strongest.y, strongest.verdict
    ('a', 'c', 'rejected')
    """
    if y is not None and not are_names(y, frame):
        frame, y = with_values(frame, y, "y")
    return _on_tables("scan", locals(), {"the data": frame})


@_command
def graph(
    data: Table,
    *,
    edges: Edges | None = None,
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    rows: RowOrder = "auto",
    time: str | None = None,
    group: str | None = None,
    place: Columns | None = None,
    period: float | Literal["none"] | None = None,
    count: str | None = None,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    kernel: str = "gaussian",
    bandwidth: Bandwidth = "auto",
    scale: Scaling = "normal-scores",
    text_kernel: str = "auto",
    resamples: Resamples = "auto",
    features: Approximation = "auto",
    rank: int | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> GraphResults:
    """Test each independence that a causal graph implies, with `alpha` as the chance of breaking a true graph.

    `edges` is a list of pairs such as ("cause", "effect"), lines such as "a -> b", a file of those, or a networkx
    DiGraph.

    Parameters
    ----------
    data : path, address, DataFrame or Arrow stream
        The table. A node that is none of its columns is taken for unobserved.

    Returns
    -------
    Results
        One for each statement, the broken ones first, with `x`, `y`, `given` and `pvalue_adjusted`. The whole has a
        `verdict`, and `mends` lists the edges that would mend it.

    Other Parameters
    ----------------
    {options}

    References
    ----------
    Pearl (1988) for d-separation; Shipley (2000); Holm (1979).

    Examples
    --------
    >>> import numpy as np, kerneltest
    >>> a, b, noise = np.random.default_rng(0).standard_normal((3, 200))
    >>> results = kerneltest.graph({"a": a, "b": a + b, "c": a**2 + b + noise}, edges=[("a", "b"), ("b", "c")])
    >>> results.verdict, results[0].mended_by
    ('rejected', ['a', 'c'])
    """
    return _on_tables("graph", locals(), {"the data": data})


@_command
def baseline(
    data: Table | None = None,
    batch: str | None = None,
    x: Columns | None = None,
    *,
    ignore: Columns | None = None,
    every: Period | None = None,
    timezone: str | None = None,
    window: int | None = None,
    exclude: Batches = (),
    accepted: Batches = (),
    extend: FilePath | Baseline | None = None,
    replace: bool = False,
    accept: bool = False,
    expect: Rules = (),
    allow: Rules = (),
    save: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Baseline:
    """Learn how accepted batches usually differ, so that `drift` can judge a new one by them.

    Parameters
    ----------
    data : path, address, DataFrame or Arrow stream
        The batches, in one table.
    batch : str, optional
        The column with each row's date or label. Without it, each file of a folder or glob is a batch.
    x : str or list of str, optional
        Names or globs of the columns to follow. By default, all.
    ignore : str or list of str, optional
        Columns to leave out.

    Returns
    -------
    Baseline
        Summaries of the batches, with `.save(path)`. An extended file is rewritten, unless `save` is given.

    Other Parameters
    ----------------
    {options}

    Examples
    --------
    >>> import kerneltest
    >>> usual = kerneltest.baseline("sample_data/deliveries.csv", batch="day")
    >>> kerneltest.drift(usual, "sample_data/deliveries_today.csv").details["subtests"][0]["column"]
    'distance'
    """
    return _on_tables("baseline", locals(), {} if data is None else {"the history": data})


@_command
def backtest(
    data: Table,
    batch: str | None = None,
    x: Columns | None = None,
    *,
    ignore: Columns | None = None,
    every: Period | None = None,
    timezone: str | None = None,
    window: int | None = None,
    exclude: Batches = (),
    accepted: Batches = (),
    expect: Rules = (),
    allow: Rules = (),
    inject: bool = False,
    skip: Columns | None = None,
    alpha: float = 0.05,
    fail_if: FailIf = None,
    min_effect: float = 0.0,
    plot: FilePath | None = None,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    as_: Kinds | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
    quoting: Quoting = "auto",
) -> Backtest:
    """Judge each batch by the ones before it, as a baseline that was extended each time would have.

    Parameters
    ----------
    data : path, address, DataFrame or Arrow stream
        The batches, in one table.
    batch : str, optional
        The column with each row's date or label. Without it, each file of a folder or glob is a batch.
    x : str or list of str, optional
        Names or globs of the columns to follow. By default, all.
    ignore : str or list of str, optional
        Columns to leave out.

    Returns
    -------
    Results
        One for each batch judged, with `batch`. With `inject`, `injected` counts the catches of each fault.

    Other Parameters
    ----------------
    {options}

    Examples
    --------
    >>> import kerneltest
    >>> kerneltest.backtest("sample_data/deliveries.csv", batch="day")[0].batch
    '2024-01-31'
    """
    return _on_tables("backtest", locals(), {"the history": data})


def check(
    gate_file: FilePath,
    *,
    html: FilePath | None = None,
    markdown: FilePath | None = None,
    junit: FilePath | None = None,
    at: BatchName | None = None,
    update: bool = False,
) -> Results:
    """Run every check of a gate file, corrected as one family (Holm, 1979).

    Parameters
    ----------
    gate_file : path
        A TOML file of checks.
    html, markdown, junit : path, optional
        Reports to write.
    at : date or str, optional
        The batch that every check with a history expects: a date, "today" or "yesterday".
    update : bool, default False
        Add each batch that passes to its baseline.

    Returns
    -------
    Results
        One for each check, with `name`, `status` and `pvalue_adjusted`. Its own `status` is the worst of theirs.

    Examples
    --------
    >>> import kerneltest
    >>> kerneltest.check("sample_data/gate.toml").status
    'failed'
    """
    return run_gate(gate_file, html, markdown, junit, at, update)


def _on_tables(name: str, arguments: Mapping[str, Any], tables: Mapping[str, Any]) -> Any:
    """Run the named command with a public function's arguments. `tables` are keyed by what messages call them."""
    command = COMMANDS[name]
    return run(command.request(arguments, {option: arguments[option] for option in command.options}), tables)


def _on_variables(name: str, arguments: Mapping[str, Any]) -> Any:
    """Run a command whose variables are either names of columns in `data`, or values in memory.

    Values in memory are gathered into one table, and each variable is replaced by the names of its columns there.
    """
    more = arguments.get("more", ())
    if arguments["data"] is not None:
        return _on_tables(name, {**arguments, "var": more}, {"the data": arguments["data"]})
    values = {variable.name: arguments.get(variable.name) for variable in COMMANDS[name].variables}
    repeats = {f"var{number}": value for number, value in enumerate(more, len(values))}
    keys = {key: arguments[key] for key in ("time", "group", "place", "count") if arguments.get(key) is not None}
    keys_in_memory = {key: value for key, value in keys.items() if not isinstance(value, str)}
    source, columns = gather(values | repeats | keys_in_memory)
    for key, value in keys.items():
        if isinstance(value, str):
            # A column of a frame that orders or groups the rows is not itself tested.
            columns = {
                variable: [column for column in names if column not in (value, *value.split(","))] or names
                for variable, names in columns.items()
            }
        elif key == "place":
            keys[key] = columns[key]
        elif len(columns[key]) > 1:
            raise InputError(f"{key} must be one column.")
        else:
            keys[key] = columns[key][0]
    repeated = [columns.get(variable) for variable in repeats]
    return _on_tables(name, {**arguments, **columns, **keys, "var": repeated}, {"": source})
