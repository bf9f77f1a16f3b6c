"""How quiet a baseline is on ordinary batches, and how loud on broken ones: python benchmarks/gating.py"""

import json
import subprocess
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from batches import FLIGHT_FAULTS, OTHER_TABLES, flights, simulated

import kerneltest

HISTORY_DAYS = 35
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
        damaged = {name: damage(day, rng) for name, (damage, _) in FLIGHT_FAULTS.items()}
        yield pd.concat(days[index - HISTORY_DAYS : index]), {"": day, **damaged}


def flight_trial(case):
    """For the day itself and for each fault: whether it raised an alarm, and whether the fault was named first."""
    usual, found = kerneltest.baseline(case[0], "date"), []
    for name, day in case[1].items():
        result = kerneltest.drift(usual, day)
        first = result.details["subtests"][0]
        named = {first["kind"], first.get("column"), *first.get("columns", ())}
        found.append((result.reject, result.reject and bool(name and named & FLIGHT_FAULTS[name][1])))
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


def other_table(name):
    load, batch, options = OTHER_TABLES[name]
    results = kerneltest.backtest(load(), batch, inject=True, **options)
    caught, tried = (sum(own[key] for own in results.injected) for key in ("caught", "tried"))
    weak = [
        f"{own['fault']} {own['caught']} of {own['tried']}"
        for own in results.injected
        if own["caught"] < 0.8 * own["tried"]
    ]
    alarms = f"{sum(own.reject for own in results)} of {len(results)}"
    return name, f"{np.median([own.n for own in results]):.0f}", alarms, f"{caught / tried:.0%}", ", ".join(weak)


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
            harness.heading("Table", "Rows a batch", "Alarms", "Injected faults caught", "Caught under 80%")
            for cells in workers.map(other_table, OTHER_TABLES):
                harness.row(*cells)
        if harness.chosen(["simulated"], options):
            harness.heading("Simulated batches", "Judged", "At 0.05", "At 0.01")
            for name in SIMULATED:
                pvalues = harness.repeat(workers, simulated_trial, options.repeats or 200, name)
                harness.row(name, pvalues.size, *(f"{np.mean(pvalues <= level):.3f}" for level in (0.05, 0.01)))


if __name__ == "__main__":
    main()
