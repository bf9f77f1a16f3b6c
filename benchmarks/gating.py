"""How quiet a baseline is on ordinary batches, and how loud on broken ones: python benchmarks/gating.py"""

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from batches import FLIGHT_FAULTS, HARDER, HELD_OUT, TABLES, flights, simulated
from pipeline_faults import FAULTS, damaged, roles

import kerneltest

HISTORY_DAYS = 35
WINDOW, TRIALS, LEVELS = 60, 12, (0.05, 0.001)
SIMULATED = {
    "three numbers": {},
    "numbers, counts, labels and gaps": {"kinds": "mixed"},
    "the same, with heavy-tailed day effects": {"kinds": "heavy"},
    "the same, with steady trends": {"kinds": "mixed", "trend": 0.1},
    "text and embeddings, 50 to 300 rows": {"kinds": "text", "sizes": (50, 300)},
}


def flight_cases(count):
    """Evenly spaced days, each with the days before it and its damaged copies."""
    days = [day for _, day in flights().groupby("date")]
    for index in np.linspace(HISTORY_DAYS, len(days) - 1, count).round().astype(int):
        rng, day = harness.generator("flights", index), days[index].reset_index(drop=True)
        broken = {name: damage(day, rng) for name, (damage, _) in FLIGHT_FAULTS.items()}
        yield pd.concat(days[index - HISTORY_DAYS : index]), {"": day, **broken}


def named_first(result):
    """The kind and the columns of the first finding."""
    first = result.details["subtests"][0]
    kind = "duplicates" if first.get("rule") == "no_duplicates()" else first["kind"]
    return {kind, first.get("column"), *first.get("columns", ())}


def flight_trial(case):
    """For the day itself and for each fault: whether it raised an alarm, and whether the fault was named first."""
    usual, found = kerneltest.baseline(case[0], "date"), []
    for name, day in case[1].items():
        result = kerneltest.drift(usual, day)
        found.append((result.reject, result.reject and bool(name and named_first(result) & FLIGHT_FAULTS[name][1])))
    return found


def nannyml_alarms(python, cases):
    with tempfile.TemporaryDirectory() as folder:
        for index, (history, days) in enumerate(cases):
            for name, table in {"history": history, **dict(enumerate(days.values()))}.items():
                table.to_csv(f"{folder}/{index}-{name}.csv", index=False)
        script = Path(__file__).with_name("nannyml_peer.py")
        counts = map(str, (len(cases), len(FLIGHT_FAULTS) + 1))
        done = subprocess.run([python, script, folder, *counts], check=True, stdout=subprocess.PIPE)
    return np.array(json.loads(done.stdout.splitlines()[-1]))


def on_flights(workers, options):
    year = kerneltest.backtest(flights(), "date", window=HISTORY_DAYS)[-330:]
    cases = list(flight_cases(options.repeats or 30))
    caught, named = np.array(list(workers.map(flight_trial, cases))).sum(axis=0).T
    peer = nannyml_alarms(options.nannyml, cases[::2]) if options.nannyml else None
    harness.heading("Flights", "Alarms", "Named first", "NannyML")
    harness.row("every day", f"{sum(own.reject for own in year)} of {len(year)}", "", "")
    for index, name in enumerate(["the sampled days, undamaged", *FLIGHT_FAULTS]):
        others = "" if peer is None else f"{peer[:, index].sum()} of {len(peer)}"
        harness.row(name, f"{caught[index]} of {len(cases)}", named[index] if index else "", others)
    shares = caught[1:].mean() / len(cases), named[1:].sum() / caught[1:].sum()
    harness.row(
        "**all faults**", *(f"**{own:.1%}**" for own in shares), "" if peer is None else f"**{peer[:, 1:].mean():.1%}**"
    )


def fault_trials(table, batches, incidents=0):
    """Yield each fault's name, whether it was named first, its p-value, and that of the same batch undamaged.

    Each fault is put into evenly spaced batches. With `incidents`, so many of the past batches have it too.
    """
    first = WINDOW if len(batches) > WINDOW + 20 else WINDOW // 2
    for turn, index in enumerate(np.linspace(first, len(batches) - 1, TRIALS).round().astype(int)):
        past, today = batches[max(index - WINDOW, 0) : index], batches[index].reset_index(drop=True)
        history, rng = pd.concat(past), np.random.default_rng(turn)
        usual = kerneltest.baseline(history, table.batch, every=table.every)
        ordinary = kerneltest.drift(usual, today).pvalue
        for fault, columns, broken in damaged(today, past[-1], roles(history, table.batch, table.keys), turn, rng):
            if incidents:
                # These faults would take a past batch out of its place.
                if FAULTS[fault].role in ("yesterday", "time", "clock") or len(broken) <= 3:
                    continue
                bad = rng.choice(len(past), incidents, replace=False)
                spoilt = (FAULTS[fault].apply(day, rng, *columns) if k in bad else day for k, day in enumerate(past))
                judge = kerneltest.baseline(pd.concat(spoilt), table.batch, every=table.every)
            result = kerneltest.drift(judge if incidents else usual, broken)
            named = named_first(result) & set(columns or ["freshness", "rows", "duplicates"])
            yield fault, bool(named), result.pvalue, ordinary


def real_table(name):
    """The p-values of the ordinary batches, and the trials of the faults."""
    table = (TABLES | HARDER | HELD_OUT)[name]
    batches = table.batches()
    results = kerneltest.backtest(pd.concat(batches), table.batch, every=table.every)
    return [own.pvalue for own in results], list(fault_trials(table, batches)), np.median([own.n for own in results])


def catches(trials, level):
    """Each fault's name, whether it was caught, and whether it was named first, where its batch alone is quiet."""
    return [(fault, pvalue <= level, named) for fault, named, pvalue, ordinary in trials if ordinary > level]


def figures(pvalues, trials):
    cells = []
    for level in LEVELS:
        alarms = np.less_equal(pvalues, level)
        cells += [f"{alarms.sum()} of {len(alarms)} ({alarms.mean():.1%})"]
        cells += [f"{np.mean([caught for _, caught, _ in catches(trials, level)]):.1%}"]
    return *cells, f"{np.mean([named for _, caught, named in catches(trials, LEVELS[0]) if caught]):.0%}"


def on_real_tables(workers, title, names):
    harness.heading(title, "Rows a batch", "Alarms", "Caught", "Alarms at 0.001", "Caught at 0.001", "Named first")
    all_pvalues, all_trials = [], []
    for name, (pvalues, trials, rows) in zip(names, workers.map(real_table, names)):
        harness.row(name, f"{rows:.0f}", *figures(pvalues, trials))
        all_pvalues, all_trials = all_pvalues + pvalues, all_trials + trials
    harness.row("**all**", "", *(f"**{cell}**" for cell in figures(all_pvalues, all_trials)))
    tried = Counter(fault for fault, _, _ in catches(all_trials, LEVELS[0]))
    found = Counter(fault for fault, caught, _ in catches(all_trials, LEVELS[0]) if caught)
    weak = (f"{fault} ({found[fault]} of {count})" for fault, count in tried.items() if found[fault] < 0.85 * count)
    print(f"\nCaught under 85% of the time: {'; '.join(weak)}.\n")


def with_incidents(name):
    """The share of faults that are caught, without any in the history and with three."""
    table = TABLES[name]
    # A word among numbers is an error in a history, so the keys are text.
    batches = [rows.assign(**{key: "k-" + rows[key].astype(str) for key in table.keys}) for rows in table.batches()]
    clean, spoilt = (catches(fault_trials(table, batches, count), LEVELS[0]) for count in (0, 3))
    clean = [trial for trial in clean if trial[0] in {fault for fault, _, _ in spoilt}]
    return name, *(f"{np.mean([caught for _, caught, _ in trials]):.1%}" for trials in (clean, spoilt))


def shop_days(rng, count, rows):
    """Days of a shop with ten branches, quieter weekends, and a price level that differs a little from day to day."""
    sizes = rng.poisson(rows * np.where(np.arange(count) % 7 < 5, 1, 0.7))
    day = np.repeat(np.arange(count), sizes)
    amount = rng.lognormal(3, 0.8, len(day)) * np.exp(0.03 * rng.standard_normal(count))[day]
    branch = np.array(list("abcdefghij"))[rng.integers(10, size=len(day))]
    dates = np.datetime64("2024-01-01") + day
    return pd.DataFrame({"day": dates, "branch": branch, "items": rng.poisson(2, len(day)), "amount": amount}), day


def segment_trial(number):
    table, day = shop_days(harness.generator("segment", number), WINDOW + 1, 4000)
    table.loc[(day == WINDOW) & (table.branch == "c"), "amount"] *= 1.6
    result = kerneltest.drift(table, batch="day")
    return result.reject and "branch = c" in [segment["rule"] for segment in result.details["segments"]]


def creep_trial(number):
    """The days until a creep is reported as one, and by how many its start is missed."""
    table, day = shop_days(harness.generator("creep", number), WINDOW + 30, 500)
    table["amount"] *= 1.015 ** np.maximum(day - WINDOW + 1, 0)
    start = np.datetime64("2024-01-01") + WINDOW
    for days, result in enumerate(kerneltest.backtest(table, "day")[-30:], 1):
        for own in result.details["subtests"]:
            if own["changed"] and own["kind"] == "creep" and own.get("column") == "amount":
                return days, abs((np.datetime64(own["since"]) - start).astype(int))
    return np.inf, np.inf


def on_planted_changes(workers, repeats):
    harness.heading("Planted change", "Found")
    named = harness.repeat(workers, segment_trial, repeats)
    harness.row("a tenth of 4000 rows, one label's, have a number times 1.6; the label is named", f"{named.mean():.2f}")
    days, missed = harness.repeat(workers, creep_trial, repeats).T
    found = f"{np.mean(days <= 30):.2f}, after {np.median(days):.0f} days at the median"
    harness.row("a number creeps by 1.5% a day; it is reported within 30 days", found)
    harness.row("the same, with its start right to within a week", f"{np.mean(missed <= 7):.2f}")


def simulated_trial(name, number):
    """The history's last five batches are judged, which spares most of the summaries' time."""
    table = simulated(harness.generator(name, number), HISTORY_DAYS + 5, **SIMULATED[name])
    return [own.pvalue for own in kerneltest.backtest(table, "day", window=HISTORY_DAYS)][-5:]


def main():
    parser = harness.parser(__doc__, "30 days of flights, and 200 simulated histories")
    parser.add_argument("--nannyml", metavar="PYTHON", help="an interpreter whose environment has NannyML")
    options = parser.parse_args()
    with harness.pool(options) as workers:
        if harness.chosen(["flights"], options):
            on_flights(workers, options)
        if harness.chosen(["tables"], options):
            on_real_tables(workers, "Tables used in the design", list(TABLES))
        if harness.chosen(["harder"], options):
            on_real_tables(workers, "Harder tables", list(HARDER))
        if harness.chosen(["held out"], options):
            on_real_tables(workers, "Tables held out", list(HELD_OUT))
        if harness.chosen(["incidents"], options):
            harness.heading("Faults caught", "With a clean history", "With the same fault in three past batches")
            for cells in workers.map(with_incidents, list(TABLES)[:4]):
                harness.row(*cells)
        if harness.chosen(["planted"], options):
            on_planted_changes(workers, options.repeats or 100)
        if harness.chosen(["simulated"], options):
            harness.heading("Simulated batches", "Judged", "At 0.05", "At 0.01")
            for name in SIMULATED:
                pvalues = harness.repeat(workers, simulated_trial, options.repeats or 200, name)
                harness.row(name, pvalues.size, *(f"{np.mean(pvalues <= level):.3f}" for level in (0.05, 0.01)))


if __name__ == "__main__":
    main()
