"""Results as tables for a terminal. Every cell is plain text, never markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kerneltest.errors import listing
from kerneltest.history.baseline import Baseline
from kerneltest.methods.gof.details import Ranking
from kerneltest.methods.history.details import Backtest
from kerneltest.report import words
from kerneltest.result import DOUBTED, INCONCLUSIVE, PASSED, REJECTED, BrokenCheck, PairResult, Result, Results
from kerneltest.spelling import number, spelt

# About a screen.
_SHOWN_SUBTESTS, _SHOWN_PAIRS, _SHOWN_LOCATIONS = 20, 30, 5
_COLOURS = {REJECTED: "bold red", INCONCLUSIVE: "bold yellow"}
Blocks = Iterator[RenderableType]


def _text(value: object, style: str = "") -> Text:
    return Text(words.visible(value), style)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[int] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        right = index in numeric
        table.add_column(_text(heading), justify="right" if right else "left", overflow="fold", no_wrap=right)
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _kinds(kinds: dict[str, str]) -> str:
    grouped: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        grouped.setdefault(kind, []).append(name)
    return "; ".join(f"{kind}: {listing(names, 8)}" for kind, names in grouped.items())


def _summary(result: Result) -> Table:
    settings = result.settings
    null = settings["null"].replace("-", " ") + (
        f", {settings['resamples']:,} resamples" if settings["resamples"] else ""
    )
    rows = f"{result.n:,} used, {result.n_dropped:,} dropped for missing values"
    if result.method == "baseline":
        rows = f"{result.n:,}, against {result.details['n_reference']:,} in the past batches"
    elif result.test == "drift":
        rows += f" ({result.details['n_reference']:,} + {result.details['n_current']:,})"
    lines = {
        "Null hypothesis": result.null_hypothesis,
        "Statistic": f"{number(result.statistic)} ({result.method})",
        "Threshold": number(result.threshold),
        "p-value": f"{words.pvalue(result.pvalue)} ({null})",
        "Effect": f"{words.effect(result.effect)} (0 is none, 1 the most)",
        "Rows": rows,
        "Columns": _kinds(settings["kinds"]),
    }
    if model := result.details.get("model"):
        lines["Model"] = f"{model['family']}: {words.parameters(model)}"
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in lines.items():
        grid.add_row(label, _text(value))
    return grid


def _indep(result: Result) -> Blocks:
    if result.method == "coco":
        yield _text("Singular values: " + ", ".join(map(number, result.details["singular_values"][:5])))
    if result.reject and result.details.get("varies_with_given"):
        yield _text("The form of the dependence changes with the --given columns.")


def _fsic(result: Result) -> Blocks:
    locations = result.details["locations"]
    if result.verdict in (REJECTED, INCONCLUSIVE):
        yield _text(f"Above all, {locations[0]['summary']}.")
        rows: dict[str, list[str]] = {}
        for each in (each for each in locations if abs(each["z"]) >= 2 or each is locations[0]):
            frequency = "more" if each["sign"] > 0 else "less"
            rows.setdefault(each["place"], [each["place"], frequency, f"{each['strength']:.3f}"])
        yield _table(["Rows near", "Frequent", "Strength"], list(rows.values())[:_SHOWN_LOCATIONS], [2])


def _interaction(result: Result) -> Blocks:
    def rows(tests: list[dict[str, Any]], names: Iterable[str]) -> Iterator[list[str]]:
        for test, name in zip(tests, names):
            yield [
                name,
                words.pvalue(test["pvalue"]),
                words.effect(test["effect"]),
                test["verdict"].replace("-", " "),
            ]

    subtests, details = result.details["subtests"], result.details
    headings = ["p-value", "Effect", "Verdict"]
    yield _table(["Split", *headings], rows(subtests, (words.split(test["split"]) for test in subtests)), [1, 2])
    if possible := details["possible_splits"]:
        yield _text("Splits not ruled out: " + listing([f"[{words.split(split)}]" for split in possible]))
    if pairs := details.get("pairwise"):
        yield _table(["Pair", *headings], rows(pairs, (", ".join(test["pair"]) for test in pairs)), [1, 2])
    if "v_structure" in details:
        yield _text(details["v_structure"]["summary"])


def _gof(result: Result) -> Blocks:
    if outside := result.details.get("outside_support"):
        values = ", ".join(f"{name} = {number(value)}" for name, value in outside["first"]["values"].items())
        first = f"The first is row {outside['first']['row']:,} ({values})."
        yield _text(f"Rows outside the model's support: {outside['count']:,}. {first}")
        return
    if result.reject and (findings := result.details["findings"]):
        yield Text("\n".join(words.visible(f"- {own['summary']}") for own in findings))
    if coverage := result.details.get("coverage"):
        yield _table(
            ["Central interval", "Rows inside"], ([f"{float(k):.0%}", f"{v:.1%}"] for k, v in coverage.items()), [0, 1]
        )
    if result.verdict in (REJECTED, INCONCLUSIVE) and (regions := result.details["worst_regions"]):
        shares = [key for key in ("data_share", "model_share") if key in regions[0]]
        rows = (
            [
                ", ".join(f"{name} {words.span(*ends)}" for name, ends in region["range"].items()),
                region["rows"],
                *spelt([region[key] for key in shares], shares=True),
            ]
            for region in regions
        )
        yield _table(["Worst regions", "Rows", *["Data", "Model"][: len(shares)]], rows, [2, 3])


def _against_baseline(result: Result) -> Blocks:
    found = words.findings(result)
    if found:
        yield Text("\n".join(map(words.visible, found[:_SHOWN_SUBTESTS])))
    if len(found) > _SHOWN_SUBTESTS:
        yield _text(f"{len(found) - _SHOWN_SUBTESTS:,} more are in --json.")


def _drift(result: Result) -> Blocks:
    if result.reject and (segments := words.segments(result)):
        yield Text("\n".join(words.visible(f"Changed {line}") for line in segments))
    if result.method == "baseline":
        yield from _against_baseline(result)
        return
    details = result.details
    shown = details["subtests"][:_SHOWN_SUBTESTS]
    rows = (
        [
            words.subject(test) or "(all)",
            test["summary"],
            words.effect(test["effect"]),
            words.pvalue(test["pvalue_adjusted"]),
            "" if not test["changed"] else "yes" if result.reject else "perhaps",
        ]
        for test in shown
    )
    yield _table(["Column", "Reference → current", "Effect", "Adjusted p", "Changed"], rows, [2, 3])
    if len(details["subtests"]) > len(shown):
        yield _text(f"{len(details['subtests']) - len(shown):,} more are in --json.")
    for name, labels in details["new_categories"].items():
        yield _text(f"New categories in {name}: {listing(labels)}")
    for key, heading in (
        ("over_represented", "Over-represented: current row"),
        ("under_represented", "Under-represented: reference row"),
    ):
        if result.reject and any(test["changed"] and test["kind"] not in ("schema", "extremes") for test in shown):
            cells = ((row["row"], list(row["values"].items())[:4]) for row in details[key])
            lines = ([f"{row:,}", ", ".join(f"{k} = {number(v)}" for k, v in values)] for row, values in cells)
            yield _table([heading.partition(": ")[2].capitalize(), heading.partition(":")[0]], lines, [0])


_DETAILS = {"indep": _indep, "fsic": _fsic, "interaction": _interaction, "gof": _gof, "drift": _drift}


def _single(result: Result) -> Blocks:
    yield _summary(result)
    yield _text(words.verdict(result), _COLOURS.get(result.verdict, "bold"))
    if result.test in _DETAILS:
        yield from _DETAILS[result.test](result)


def _scan(results: Results) -> Blocks:
    def row(pair: PairResult) -> list[str]:
        spearman = pair.details.get("spearman")
        verdict = {REJECTED: "dependent", INCONCLUSIVE: "inconclusive"}.get(pair.verdict, "")
        # A monotone relation has an effect of about the squared rank correlation.
        if pair.reject and spearman is not None and pair.effect > 2 * spearman**2 + 0.01:
            verdict = "non-linear"
        shown = "" if spearman is None else f"{spearman:+.2f}"
        return [pair.x, pair.y, words.effect(pair.effect), shown, words.pvalue(pair.pvalue_adjusted), verdict]

    rows = map(row, results.results[:_SHOWN_PAIRS])
    yield _table(["x", "y", "Effect", "Spearman", "Adjusted p", "Finding"], rows, [2, 3, 4])
    more = f" The {_SHOWN_PAIRS} largest effects are shown; --json has all." if len(results) > _SHOWN_PAIRS else ""
    rate = f"at a false discovery rate of {results[0].alpha:g}"
    yield _text(
        f"{sum(pair.reject for pair in results):,} of {len(results):,} pairs are dependent, {rate}.{more}", "bold"
    )
    yield from (_text(warning) for warning in results.warnings if warning.startswith(DOUBTED))
    yield _text("Columns: " + _kinds({name: kind for pair in results for name, kind in pair.settings["kinds"].items()}))


def _ranking(ranking: Ranking) -> Blocks:
    def row(result: Result) -> list[str]:
        details = result.details
        fits = {REJECTED: "no", INCONCLUSIVE: "unclear"}.get(result.verdict, "yes")
        gap = f"{details['aic'] - ranking[0].details['aic']:,.1f}"
        return [
            details["spec"],
            words.parameters(details["model"], 3),
            gap,
            details["rank"],
            words.pvalue(result.pvalue),
            fits,
        ]

    yield _text(words.ranking(ranking), "bold")
    yield _table(["Model", "Parameters", "ΔAIC", "Rank", "Fit p", "Fits"], map(row, ranking), [2, 4])
    if ranking.unfitted:
        yield Text("\n".join(words.visible(f"Not fitted: {own['model']}: {own['reason']}") for own in ranking.unfitted))


def _checks(results: Results) -> Blocks:
    def row(check: Any) -> list[str]:
        if isinstance(check, BrokenCheck):
            return [check.name, check.test, "", "", check.status]
        return [
            check.name,
            check.test,
            words.pvalue(check.pvalue_adjusted),
            words.effect(check.effect),
            check.status,
        ]

    yield _table(["Check", "Test", "Adjusted p", "Effect", "Status"], map(row, results), [2, 3])
    for check in results:
        if check.status != PASSED:
            yield _text(f"{check.name}: {words.check_summary(check)}")
    passed = sum(check.status == PASSED for check in results)
    yield _text(f"{passed} of {len(results)} checks passed.", "bold")


def _baseline(baseline: Baseline) -> Blocks:
    names, rows = ([own[key] for own in baseline.to_dict()["batches"]] for key in ("name", "rows"))
    yield _text(
        f"Learned from {len(names)} batches, {names[0]} to {names[-1]}, of {min(rows):,} to {max(rows):,} rows.", "bold"
    )
    yield _text("Columns: " + _kinds(baseline.to_dict()["kinds"]))
    if baseline.pairs:
        yield _text("Related pairs: " + listing([" and ".join(pair) for pair in baseline.pairs]))


def _backtest(results: Backtest) -> Blocks:
    alarms = [own for own in results if own.reject]
    if alarms:
        rows = (
            [own.batch, words.pvalue(own.pvalue), words.effect(own.effect), words.findings(own)[0]] for own in alarms
        )
        yield _table(["Alarm", "p-value", "Effect", "Main reason"], rows, [1, 2])
    share = f"{len(alarms) / len(results):.1%}"
    yield _text(
        f"{len(alarms):,} of {len(results):,} batches ({share}) raised an alarm at level {results[0].alpha:g}.", "bold"
    )
    if results.injected:
        faults = (
            [own["description"], f"{own['caught']} of {own['tried']}", listing(list(own["missed"]), 3)]
            for own in results.injected
        )
        yield _table(["Injected fault", "Caught", "Missed in"], faults, [1])
        caught, tried = sum(own["caught"] for own in results.injected), sum(own["tried"] for own in results.injected)
        yield _text(f"{caught} of {tried} injected faults ({caught / tried:.0%}) were caught.", "bold")


def render(result: Result | Results | Baseline) -> str:
    if isinstance(result, Result):
        blocks = _single(result)
    elif isinstance(result, Baseline | Backtest):
        blocks = _baseline(result) if isinstance(result, Baseline) else _backtest(result)
    elif isinstance(result, Ranking):
        blocks = _ranking(result)
    else:
        blocks = _scan(result) if isinstance(result[0], PairResult) else _checks(result)
    console = Console(markup=False, emoji=False, highlight=False)
    # Some runners set COLUMNS=0, and nothing fits in a few characters.
    console.width = console.width if console.width >= 20 else 80
    with console.capture() as captured:
        for index, block in enumerate(blocks):
            if index:
                console.print()
            console.print(block)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
