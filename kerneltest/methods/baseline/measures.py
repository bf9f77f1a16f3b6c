"""Judging a batch's measures, such as its size or a column's median, against their forecasts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.aspects import Aspect, segment_aspects
from kerneltest.history.baseline import Baseline
from kerneltest.history.creep import creeps
from kerneltest.history.forecast import quantile
from kerneltest.history.scores import Forecasts, Tails
from kerneltest.history.summary import Summary
from kerneltest.history.timeline import Timeline
from kerneltest.inference.evidence import SMALLEST_P, Analytic
from kerneltest.methods.baseline.details import PAST_BATCHES, Band, Finding
from kerneltest.methods.drift.details import ColumnSummary, Description
from kerneltest.support.spelling import format_numbers

# These are the shares of the level for whole columns, for single labels' rows, and for creep. With the rules' 0.35
# they add up to about a half, since real tables have holidays and storms that are rarer than any history shows.
_COLUMNS_SHARE, _SEGMENTS_SHARE, _CREEP_SHARE = 0.12, 0.04, 0.03
# Where a rule is switched off, only a change in about a quarter of the rows counts in the measure of the same thing.
_ALLOWED_FLOOR = 0.1
# The expected range reaches this many standard deviations from the forecast, and so holds 19 ordinary batches in 20.
_BAND = 2
# An aspect's first measure is its plainest, and is shown whenever it lies this many deviations from its forecast.
_PLAINLY_UNUSUAL = 4
# If a batch has no date, it may fall on any day of the week.
_WEEKDAYS = 7


def _bands(aspects: Sequence[Aspect], timeline: Timeline, accepted: Sequence[int]) -> list[Band | None]:
    """Return each aspect's most unusual measure with its expected range, or None if the last batch has none."""
    owners, names, series = [], [], []
    for index, aspect in enumerate(aspects):
        for name, values in aspect.measures.items():
            if not np.isnan(values[-1]) and not np.isnan(values[:-1]).all():
                owners.append(index)
                names.append(name)
                # Sizes vary in proportion.
                points = np.log(values) if aspect.kind == "rows" else values
                noise = np.where(np.isnan(values), np.inf, 0)
                floor = 1e-9 * abs(points[-1]) + 1e-100
                # Each measure is forecast as an aspect of its own, in its own unit.
                series.append(Aspect("", (), np.where(noise, 0, points)[:, None], noise, {}, floor=floor, counted=True))
    bands: list[Band | None] = [None] * len(aspects)
    if not series:
        return bands
    forecasts = Forecasts(series, timeline, accepted)
    unusual = np.minimum(np.nan_to_num(forecasts.distances[:, -1]), _PLAINLY_UNUSUAL)
    shown: dict[int, int] = {}
    for row in np.argsort(-unusual, kind="stable").tolist():
        shown.setdefault(owners[row], row)
    for index, row in shown.items():
        aspect, values = aspects[index], aspects[index].measures[names[row]]
        reach = _BAND * np.sqrt(np.where(np.isfinite(forecasts.variances[row]), forecasts.variances[row], np.nan))
        lines = forecasts.forecasts[row] + np.outer([0, -1, 1], reach)
        # What the floor adds to a constant series is no figure to show.
        lines[1:] = np.where(reach < 1e-6 * np.abs(lines[0]), lines[0], lines[1:])
        lines[np.abs(lines) < 1e-6 * (np.nanmax(np.abs(values)) or 1)] = 0
        if aspect.kind == "rows":
            lines = np.exp(np.minimum(lines, 100)).round()
        elif aspect.shares or not (values[:-1] < 0).any():
            lines = np.clip(lines, 0, 1 if aspect.shares else np.inf)
        if aspect.kind == "freshness":
            lines = np.minimum(lines, np.ceil(np.nanmax(values)))
        if aspect.kind == "pair":
            lines = np.clip(lines, -1, 1)
        bands[index] = Band(names[row], values, lines[0], lines[1], lines[2], aspect.shares)
    return bands


def _subject(aspect: Aspect) -> Description:
    if len(aspect.columns) == 1:
        return Description(column=aspect.columns[0])
    return Description(columns=list(aspect.columns)) if aspect.columns else Description()


def _described(aspect: Aspect, band: Band, score: float) -> Description:
    """Describe an aspect by its measure in the last batch, beside what was expected."""
    figures = [float(line[-1]) for line in (band.values, band.expected, band.low, band.high)]
    current, _, low, high = format_numbers(figures, band.shares)
    reference = ColumnSummary(measure=band.name, value=figures[1], low=figures[2], high=figures[3])
    summary = f"{current} rows" if aspect.kind == "rows" else f"{band.name} {current}"
    if band.shares:
        summary = f"{band.name} in {current} of rows"
    summary += f"; expected {low}" if low == high else f"; expected {low} to {high}"
    if score > _PLAINLY_UNUSUAL and figures[2] <= figures[0] <= figures[3]:
        summary = f"unusual as a whole, though not in its {band.name} ({current}; expected {low} to {high})"
    if aspect.cut_off:
        # Some past batches' values are known only to be small, so no more than an upper end can be given.
        reference = ColumnSummary(measure=band.name, high=max(figures[3], aspect.cut_off))
        summary = f"{band.name} fills {current}; expected under {format_numbers([reference['high']], True)[0]}"
    description = _subject(aspect) | Description(
        reference=reference, current={"measure": band.name, "value": figures[0]}
    )
    if aspect.segment:
        description["segment"] = " = ".join(aspect.segment)
        summary = f"where {description['segment']}, {summary}"
    return description | Description(summary=summary, score=score)


def _weights(forecasts: Forecasts, share: float) -> Array:
    """Return each aspect's share of the level. Those that never varied hardly ever will, and count as one in all."""
    weights = np.array([aspect.weight for aspect in forecasts.aspects])
    varied = np.add.reduceat(np.ptp(forecasts.cleaned, axis=1), forecasts.starts) > 0
    return share * np.minimum(weights / (weights[varied].sum() + 1), 1)


def _findings(
    forecasts: Forecasts, share: float, accepted: Sequence[int], most: int | None = None
) -> Iterator[Finding]:
    """Yield the strongest aspect of each kind in each column or segment, or only the `most` strongest of those."""
    scores = np.nan_to_num(forecasts.scores[:, -1])
    scores = np.where(forecasts.one_sided, np.maximum(scores, 0), np.abs(scores))
    weights = _weights(forecasts, share)
    # A tail is fitted only where it could matter, which a hundredth of thousands of segments' aspects do.
    fitted = np.sort(np.argsort(-scores, kind="stable")[: 5 * most if most else None])
    tails = Tails.fit(forecasts.scores[fitted, :-1], forecasts.one_sided[fitted])
    pvalues = np.maximum(tails.pvalues(scores[fitted]), SMALLEST_P)
    strongest: dict[object, int] = {}
    for row in np.argsort(pvalues / weights[fitted], kind="stable").tolist():
        aspect = forecasts.aspects[fitted[row]]
        strongest.setdefault((aspect.kind, aspect.columns, aspect.segment), row)
    rows = list(strongest.values())[:most]
    aspects = [forecasts.aspects[fitted[row]] for row in rows]
    for row, aspect, band in zip(rows, aspects, _bands(aspects, forecasts.timeline, accepted)):
        if band and not 0 < band.values[-1] <= aspect.cut_off:
            score = float(scores[fitted[row]])
            evidence = Analytic(float(pvalues[row]), score, partial(tails.threshold, row), PAST_BATCHES)
            description = _described(aspect, band, score)
            if aspect.cut_off:
                band = replace(
                    band, values=np.where(band.values > aspect.cut_off, band.values, np.nan), low=0 * band.low
                )
            yield Finding(aspect.kind, description, float(aspect.effect), evidence, float(weights[fitted[row]]), band)


def _creep_findings(forecasts: Forecasts, names: Sequence[str], level: float) -> Iterator[Finding]:
    """Yield the strongest creep, unless it was plain at an earlier batch, and so has been reported."""
    found = creeps(forecasts)
    varied = np.ptp(forecasts.cleaned[forecasts.starts], axis=1) > 0
    weight = _CREEP_SHARE / max(sum(aspect.may_creep for aspect in compress(forecasts.aspects, varied)), 1)
    # Yesterday's test saw one other batch, so it surely rejected only if it does so today with room to spare.
    new = [each for each in found if each.pvalue_of(each.earlier_score) > level * weight / 2]
    if not (creep := max(new, key=lambda each: each.score, default=None)):
        return
    aspect = forecasts.aspects[creep.aspect]
    for name, values in aspect.measures.items():
        before, after = (float(quantile(part, 0.5)) for part in (values[: creep.since][-14:], values[-3:]))
        if before != after:
            subject = "the number of rows" if aspect.kind == "rows" else name
            start, end = format_numbers([before, after], aspect.shares)
            description = _subject(aspect) | Description(
                summary=f"{subject} has crept from {start} to {end} since {names[creep.since]}",
                since=names[creep.since],
                score=creep.score,
                reference={"measure": name, "value": before},
                current={"measure": name, "value": after},
            )
            evidence = Analytic(
                max(creep.pvalue_of(creep.score), SMALLEST_P), creep.score, creep.threshold, PAST_BATCHES
            )
            effect = abs(after - before) / (1 if aspect.shares else abs(after) + abs(before))
            line = np.where(np.arange(len(values)) < creep.since, np.nan, before)
            yield Finding(
                "creep", description, effect, evidence, weight, Band(name, values, line, line, line, aspect.shares)
            )
            return


def _best_fitting(aspects: Sequence[Aspect], timelines: Sequence[Timeline], accepted: Sequence[int]) -> Forecasts:
    """Return the forecasts on the timeline that makes the last batch least unusual."""
    candidates = (Forecasts(aspects, timeline, accepted) for timeline in timelines)
    weights = np.array([aspect.weight for aspect in aspects])
    return min(candidates, key=lambda forecasts: np.nansum(weights * np.log1p(forecasts.scores[:, -1] ** 2 / 4)))


def measure_findings(
    baseline: Baseline, batch: Summary, timeline: Timeline | None, skip: Collection[str], level: float
) -> list[Finding]:
    """Return the sub-tests of a batch's measures. Without a `timeline`, its place among the others is not known."""
    batches = [*baseline.batches, batch]
    aspects = [
        replace(aspect, floor=_ALLOWED_FLOOR)
        if aspect.rule and baseline.allows(aspect.rule, aspect.columns)
        else aspect
        for aspect in baseline.aspects(batches, dated=bool(baseline.every and timeline))
        if aspect.kind not in skip
    ]
    if not aspects:
        return []
    timelines = [timeline] if timeline else [baseline.timeline(skipped) for skipped in range(_WEEKDAYS)]
    forecasts = _best_fitting(aspects, timelines, baseline.accepted)
    findings = list(_findings(forecasts, _COLUMNS_SHARE, baseline.accepted))
    if "creep" not in skip:
        findings += _creep_findings(forecasts, [summary["name"] for summary in batches], level)
    if "values" not in skip and (within := list(segment_aspects(batches))):
        of_segments = Forecasts(within, forecasts.timeline, baseline.accepted)
        findings += _findings(of_segments, _SEGMENTS_SHARE, baseline.accepted, most=3)
    return findings
