"""`drift` beside a boosted classifier, and how often it names the rows: python benchmarks/two_samples.py"""

from functools import partial

import harness
import numpy as np
import pandas as pd
import peers

import kerneltest


def _correlate(table, rows, correlation):
    table[rows, 1] = correlation * table[rows, 0] + np.sqrt(1 - correlation**2) * table[rows, 1]


def lost_correlation(rng, width):
    reference, current = rng.standard_normal((2, 2000, width))
    _correlate(reference, slice(None), 0.6)
    return reference, current


def _flagged(rng, n, share):
    """The flag is the last of 40 columns."""
    tables = rng.standard_normal((2, n, 40))
    tables[..., -1] = rng.random((2, n)) < share
    return tables


def sign_change(rng):
    reference, current = _flagged(rng, 10_000, 0.1)
    _correlate(reference, slice(None), 0.8)
    _correlate(current, current[:, -1] == 0, 0.8)
    _correlate(current, current[:, -1] == 1, -0.8)
    return reference, current


def flagged_shift(rng):
    reference, current = _flagged(rng, 2000, 0.05)
    current[:, 0] += 1.5 * current[:, -1]
    return reference, current


def two_clusters(rng):
    """HDGM (Liu et al., 2020)."""
    (reference, current), second = rng.standard_normal((2, 4000, 10)), rng.random((2, 4000, 1)) < 0.5
    _correlate(current, second[1, :, 0], -0.5)
    _correlate(current, ~second[1, :, 0], 0.5)
    return reference + 0.5 * second[0], current + 0.5 * second[1]


def four_corners(rng, spread):
    """From MMD-FUSE (Biggs et al., 2023)."""
    corners, noise = rng.choice([-20, 20], (2, 500, 2)), rng.standard_normal((2, 500, 2))
    noise[1, (corners[1] > 0).all(axis=1)] *= spread
    return corners + noise


def shifted(rng, size):
    reference, current = rng.standard_normal((2, 2000, 40))
    current[:, 0] += size
    return reference, current


def changed_mix(rng, shift, continuous=False):
    """Three columns that follow a segment, or a score, whose distribution changes."""
    tables = []
    for shares, moved in (([0.4, 0.3, 0.2, 0.1], 0), ([0.2, 0.2, 0.3, 0.3], shift)):
        segment = rng.choice(4, 2000, p=shares)
        level = segment + rng.random(2000) if continuous else segment
        values = rng.standard_normal((2000, 3)) + np.column_stack([level, np.sin(2 * level), 0 * level])
        values[:, 0] += moved * (segment == 1)
        given = level if continuous else np.array(list("abcd"))[segment]
        tables.append(pd.DataFrame(values).add_prefix("x").assign(segment=given))
    return tables


# Name: the tables, the power aimed at, and the column that a segment's rule should name, if any.
PROBLEMS = {
    "40 columns, a correlation of 0.6 lost, 2000 a side": (partial(lost_correlation, width=40), 0.95, None),
    "the same, 200 columns": (partial(lost_correlation, width=200), 0.95, None),
    "40 columns, a correlation of 0.8 changes sign in a flagged tenth, 10,000 a side": (sign_change, 0.95, "x39"),
    "40 columns, one moves 1.5 sd in a flagged 5%, 2000 a side": (flagged_shift, 0.8, "x39"),
    "two clusters gain correlations of ±0.5 (HDGM), 10 columns, 4000 a side": (two_clusters, 0.8, None),
    "four corners, one's sd becomes 0.6, 500 a side": (partial(four_corners, spread=0.6), 0.75, None),
    "the same, sd 1.6": (partial(four_corners, spread=1.6), 0.55, None),
    "one of 40 columns moves 0.15 sd, 2000 a side": (partial(shifted, size=0.15), 0.9, None),
    "one of 40 columns moves 1 sd, 2000 a side": (partial(shifted, size=1), None, None),
    "no change, 40 columns, 2000 a side": (partial(shifted, size=0), None, None),
    "--given: only the mix of four segments changes, 2000 a side": (partial(changed_mix, shift=0), None, None),
    "--given: one segment also moves 0.3 sd": (partial(changed_mix, shift=0.3), 0.9, "segment"),
    "--given: only a score's distribution changes": (partial(changed_mix, shift=0, continuous=True), None, None),
    "--given: a quarter of its range also moves 0.5 sd": (
        partial(changed_mix, shift=0.5, continuous=True),
        None,
        "segment",
    ),
}


def trial(name, number):
    draw, _, column = PROBLEMS[name]
    result = kerneltest.drift(*draw(harness.generator(name, number)), given="segment" if "--given" in name else None)
    rules = [segment["columns"] for segment in result.details["segments"]]
    return result.reject, bool(rules), rules[:1] == [[column]]


def peer_trial(name, number):
    return peers.boosted_classifier(*PROBLEMS[name][0](harness.generator(name, number))) <= 0.05


def main():
    options = harness.parser(__doc__, "100; the peer gets 40").parse_args()
    harness.heading("drift", "Rejected", "Target", "Boosted classifier", "A segment named", "The right one")
    with harness.pool(options) as workers:
        for name in harness.chosen(PROBLEMS, options):
            count, (_, target, column) = options.repeats or 100, PROBLEMS[name]
            rejected, named, right = harness.repeat(workers, trial, count, name).mean(axis=0)
            compared = not options.no_peers and "--given" not in name
            peer = harness.repeat(workers, peer_trial, min(count, 40), name).mean() if compared else None
            figures = (rejected, target, peer, named, right if column else None)
            harness.row(name, *("" if figure is None else f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    main()
