"""One test's result as blocks: the finding, then the figures, then the details."""

from collections.abc import Iterable, Iterator
from typing import Any

from kerneltest.errors import listing
from kerneltest.report import findings, words
from kerneltest.report.blocks import Block, Bullets, Facts, Heading, OnPages, Paragraph, Plots, Table, table
from kerneltest.result import DOUBTED, NOT_REJECTED, REJECTED, Result
from kerneltest.spelling import number, spelt

# About a screen, and about what a reader takes in at once.
_SHOWN_SUBTESTS, _SHOWN_REASONS, _SHOWN_LOCATIONS = 20, 12, 5
Blocks = Iterator[Block]


def _facts(result: Result) -> Facts:
    settings = result.settings
    null = settings["null"].replace("-", " ")
    null += f", {settings['resamples']:,} resamples" if settings["resamples"] else ""
    rows = f"{result.n:,} used, {result.n_dropped:,} dropped for missing values"
    if result.method == "baseline":
        rows = f"{result.n:,}, against {result.details['n_reference']:,} in the past batches"
    elif result.test == "drift":
        rows += f" ({result.details['n_reference']:,} + {result.details['n_current']:,})"
    adjusted, model = getattr(result, "pvalue_adjusted", None), result.details.get("model")
    lines = {
        "Statistic": f"{number(result.statistic)} ({result.method})",
        "Threshold": number(result.threshold),
        "p-value": f"{words.pvalue(result.pvalue)} ({null})",
        "Adjusted p": adjusted and f"{words.pvalue(adjusted)}, allowing for the other tests",
        "Effect": f"{words.effect(result.effect)} (0 is none, 1 the most)",
        "Null hypothesis": result.null_hypothesis,
        "Verdict": f"{result.verdict.replace('-', ' ')} at level {result.alpha:g}",
        "Rows": rows,
        "Columns": words.kinds(settings["kinds"]),
        "Model": model and f"{model['family']}: {words.parameters(model)}",
    }
    return Facts({label: text for label, text in lines.items() if text})


def _indep(result: Result) -> Blocks:
    if result.method == "coco":
        yield Paragraph("Singular values: " + ", ".join(map(number, result.details["singular_values"][:5])))


def _fsic(result: Result) -> Blocks:
    locations = result.details["locations"]
    if result.verdict != NOT_REJECTED:
        rows: dict[str, list[str]] = {}
        for each in (each for each in locations if abs(each["z"]) >= 2 or each is locations[0]):
            frequency = "more" if each["sign"] > 0 else "less"
            rows.setdefault(each["place"], [each["place"], frequency, f"{each['strength']:.3f}"])
        yield Heading("Where they are related")
        yield table(["Rows near", "Frequent", "Strength"], list(rows.values())[:_SHOWN_LOCATIONS], [2])


def _interaction(result: Result) -> Blocks:
    def tested(heading: str, tests: list[dict[str, Any]], names: Iterable[str]) -> Table:
        rows = (
            [name, words.pvalue(test["pvalue"]), words.effect(test["effect"]), test["verdict"].replace("-", " ")]
            for test, name in zip(tests, names)
        )
        marked = (test["verdict"] == REJECTED for test in tests)
        return table([heading, "p-value", "Effect", "Verdict"], rows, [1, 2], marked)

    subtests, details = result.details["subtests"], result.details
    yield Heading("Splits and pairs")
    yield tested("Split", subtests, (words.split(test["split"]) for test in subtests))
    if possible := details["possible_splits"]:
        yield Paragraph("Splits not ruled out: " + listing([f"[{words.split(split)}]" for split in possible]))
    if pairs := details.get("pairwise"):
        yield tested("Pair", pairs, (", ".join(test["pair"]) for test in pairs))
    if "v_structure" in details:
        yield Paragraph(details["v_structure"]["summary"])


def _gof(result: Result) -> Blocks:
    if coverage := result.details.get("coverage"):
        yield Heading("Coverage")
        shares = ([f"{float(size):.0%}", f"{inside:.1%}"] for size, inside in coverage.items())
        yield table(["Central interval", "Rows inside"], shares, [1])
    if result.verdict != NOT_REJECTED and (regions := result.details.get("worst_regions")):
        keys = [key for key in ("data_share", "model_share") if key in regions[0]]
        rows = (
            [
                ", ".join(f"{name} {words.span(*ends)}" for name, ends in region["range"].items()),
                region["rows"],
                *spelt([region[key] for key in keys], shares=True),
            ]
            for region in regions
        )
        yield Heading("Where the model is wrong")
        yield table(["Worst regions", "Rows", *["Data", "Model"][: len(keys)]], rows, [2, 3])


def _columns(result: Result, subtests: list[dict[str, Any]], heading: str) -> Blocks:
    shown = subtests[:_SHOWN_SUBTESTS]
    rows = (
        [
            words.subject(test) or "(all)",
            test["summary"],
            words.effect(test["effect"]),
            words.pvalue(test["pvalue_adjusted"]),
            "no" if not test["changed"] else "yes" if result.reject else "perhaps",
        ]
        for test in shown
    )
    yield Heading("Column by column")
    marked = (test["changed"] and result.reject for test in shown)
    yield table(["Column", heading, "Effect", "Adjusted p", "Changed"], rows, [2, 3], marked)
    if len(subtests) > len(shown):
        yield Paragraph(f"{len(subtests) - len(shown):,} more are in --json.")


def _against_baseline(result: Result) -> Blocks:
    """Each column has several aspects. One that did not change is listed only if it is the column's most unusual."""
    subtests, firsts = result.details["subtests"], dict[str, Any]()
    for own in subtests:
        firsts.setdefault(words.subject(own) or own["kind"], own)
    shown = [own for own in subtests if own["changed"] or firsts[words.subject(own) or own["kind"]] is own]
    yield OnPages(list(_columns(result, shown, "Usual → this batch")))


def _against_reference(result: Result) -> Blocks:
    details = result.details
    if details["subtests"]:
        yield from _columns(result, details["subtests"], "Reference → current")
    for name, labels in details["new_categories"].items():
        yield Paragraph(f"New categories in {name}: {listing(labels)}")


def _typical_rows(result: Result) -> Blocks:
    details = result.details
    if not (result.reject and details.get("over_represented")):
        return
    if any(own["changed"] and own["kind"] not in ("schema", "extremes") for own in details["subtests"]):
        yield Heading("The rows most typical of the change")
        for key, headings in (
            ("over_represented", ["Current row", "Over-represented"]),
            ("under_represented", ["Reference row", "Under-represented"]),
        ):
            cells = ((row["row"], list(row["values"].items())[:4]) for row in details[key])
            lines = ([f"{row:,}", ", ".join(f"{k} = {number(v)}" for k, v in values)] for row, values in cells)
            yield table(headings, lines, [0])


def details(result: Result) -> Blocks:
    of_drift = _against_baseline if result.method == "baseline" else _against_reference
    by_test = {"indep": _indep, "fsic": _fsic, "interaction": _interaction, "gof": _gof, "drift": of_drift}
    if result.test in by_test:
        yield from by_test[result.test](result)


def finding(result: Result) -> Blocks:
    yield findings.lead(result)
    if reasons := findings.reasons(result):
        more = len(reasons) - _SHOWN_REASONS
        yield Bullets(reasons[:_SHOWN_REASONS] + [f"and {more:,} more, which are in --json"] * (more > 0))
    yield from map(Paragraph, findings.remarks(result))


def figures(result: Result) -> Blocks:
    yield Heading("The test")
    yield _facts(result)


def notes(warnings: Iterable[str]) -> Blocks:
    """A terminal has them on standard error."""
    if lines := [own for own in warnings if not own.startswith(DOUBTED)]:
        yield OnPages([Heading("Notes"), Bullets(lines)])


def blocks(result: Result) -> Blocks:
    yield from finding(result)
    yield Plots(result)
    yield from figures(result)
    yield from details(result)
    # Not among the details, which a gate publishes: these are whole rows of the table.
    yield from _typical_rows(result)
    yield from notes(result.warnings)
    yield Plots(result, technical=True)
