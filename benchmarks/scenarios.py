"""Random situations, with a true null and with a gross effect: python benchmarks/scenarios.py

A slice that is out of bounds is listed with seeds. `situations.situation(seed, planted).run()` repeats one.
"""

import re
import time
from functools import partial

import harness
import pandas as pd
from situations import outcome, situation

import kerneltest

# A slice of this many situations may have this share of false positives, and must find this share of effects.
SLICE, MOST_FALSE, LEAST_FOUND = 200, 0.09, 0.97
# Slices by command, design and size together are listed from this many situations.
FINE_SLICE = 30


def trial(planted, only, seed):
    found, started = situation(seed, planted), time.perf_counter()
    if not re.search(only, " ".join(found.tags.values())):
        return None
    try:
        pvalue, verdict, null, segment = outcome(found)
    except kerneltest.InputError as error:
        pvalue, verdict, null, segment = 1.0, "refused", str(error), False
    except Exception as error:
        pvalue, verdict, null, segment = 1.0, "crashed", repr(error), False
    return {
        **found.tags,
        "null": null,
        "seed": seed,
        "pvalue": pvalue,
        "verdict": verdict,
        "segment": segment,
        "seconds": time.perf_counter() - started,
    }


def report(trials, planted):
    print(f"\n{'A gross effect' if planted else 'A true null'}\n")
    harness.heading("Slice", "Situations", "Rejected", "At 0.01", "Inconclusive", "Seeds")
    slices = [("all", trials)]
    for key in ("command", "rows", "columns", "order", "kind", "null"):
        slices += [(f"{key}: {value}", own) for value, own in trials.groupby(key) if len(own) >= len(trials) / 100]
    for keys in (["command", "order"], ["command", "order", "rows"]):
        slices += [(", ".join(values), own) for values, own in trials.groupby(keys) if len(own) >= FINE_SLICE]
    for name, own in slices:
        rejected = own.verdict == "rejected"
        bad = rejected.mean() < LEAST_FOUND if planted else len(own) >= SLICE and rejected.mean() > MOST_FALSE
        shares = (rejected.mean(), (own.pvalue <= 0.01).mean(), (own.verdict == "inconclusive").mean())
        seeds = own[rejected != planted].sort_values("pvalue", ascending=not planted).seed[:6] if bad else []
        harness.row(name, len(own), *(f"{share:.3f}" for share in shares), " ".join(map(str, seeds)))
    drifts = trials[trials.command.str.startswith("drift")]
    print(f"\nA segment was named in {drifts.segment.sum()} of {len(drifts)} runs of drift.")
    for each in trials[trials.verdict.isin(["refused", "crashed"])].itertuples():
        print(f"seed {each.seed} {each.verdict}: {each.null}")


def main():
    parser = harness.parser(__doc__, "5000 true nulls, and a fifth as many effects")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="the first seed")
    parser.add_argument("--save", metavar="CSV", help="write every situation's outcome here")
    options = parser.parse_args()
    count, tables = options.repeats or 5000, []
    with harness.pool(options) as workers:
        for planted in (False, True):
            seeds = range(options.first, options.first + (count // 5 if planted else count))
            rows = workers.map(partial(trial, planted, options.only), seeds, chunksize=5)
            tables.append(pd.DataFrame(filter(None, rows)).assign(planted=planted))
            report(tables[-1], planted)
    if options.save:
        pd.concat(tables).to_csv(options.save, index=False)


if __name__ == "__main__":
    main()
