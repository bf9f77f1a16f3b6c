"""--given on real covariates, --select and graph, beside their peers: python benchmarks/conditional.py"""

import contextlib
import io

import harness
import numpy as np
import pandas as pd
from conditional_problems import TABLES, graph_problem, real_covariates, selection_problem
from designs import load
from scipy import stats

import kerneltest

# The slow peers meet this many of the datasets. dowhy takes minutes on 2000 rows, so it gets fewer of both.
PEER_REPEATS, DOWHY_REPEATS, DOWHY_ROWS = 20, 8, 500
CREDIT = ["pirat", "hirat", "lvrat", "chist", "mhist", "phist", "insurance", "selfemp"]


def linear_regression(x, y, z):
    design = np.column_stack([np.ones(len(x)), z])
    left = np.column_stack([x, y]) - design @ np.linalg.lstsq(design, np.column_stack([x, y]), rcond=None)[0]
    r, degrees = np.corrcoef(left.T)[0, 1], len(x) - design.shape[1] - 1
    return 2 * stats.t.sf(abs(r) * np.sqrt(degrees / (1 - r**2)), degrees)


def gcm(x, y, z):
    """Shah and Peters' generalised covariance measure, on cross-fitted boosted trees."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_predict

    trees = HistGradientBoostingRegressor(max_iter=50, max_depth=3)
    products = np.prod([values - cross_val_predict(trees, z, values, cv=3) for values in (x, y)], axis=0)
    return 2 * stats.norm.sf(abs(products.mean()) / stats.sem(products))


def real_trial(name, strength, rows, with_peers, number):
    x, y, z = real_covariates(harness.generator(name[-12:], number), name, strength, rows)
    ours = kerneltest.indep(x, y, z, rows="independent").pvalue
    return np.array([ours, linear_regression(x, y, z), gcm(x, y, z) if with_peers else np.nan]) <= 0.05


def hsic_lasso(table, y):
    """It is told how many columns matter."""
    from pyHSICLasso import HSICLasso

    lasso = HSICLasso()
    lasso.input(table.to_numpy(), y)
    with contextlib.redirect_stdout(io.StringIO()):
        lasso.regression(5, n_jobs=1)
    return set(table.columns[lasso.get_index()])


def boruta(table, y):
    from boruta import BorutaPy
    from sklearn.ensemble import GradientBoostingRegressor

    trees = GradientBoostingRegressor(max_depth=4, max_features=0.3, subsample=0.7)
    return set(table.columns[BorutaPy(trees, 100, max_iter=25, random_state=0).fit(table.to_numpy(), y).support_])


def selection(table, y):
    return {each.x for each in kerneltest.scan(table, y=y, select=True) if each.details["selected"]}


SELECTORS = {"kerneltest": selection, "HSIC Lasso": hsic_lasso, "boosting with Boruta": boruta}


def selection_trial(name, shuffled, number):
    rng = harness.generator("selection", number)
    table, y, truth = selection_problem(rng)
    chosen = SELECTORS[name](table, rng.permutation(y) if shuffled else y)
    return len(chosen & truth) / len(truth), len(chosen - truth) / max(len(chosen), 1), bool(chosen)


def falsify_graph(table, edges):
    """Whether any of the local Markov conditions that dowhy's falsify_graph tests fails, after Bonferroni's bound."""
    import networkx as nx
    from dowhy import gcm as dowhy
    from dowhy.gcm.falsify import FalsifyConst, validate_lmc

    dowhy.config.disable_progress_bars()
    dowhy.config.set_default_n_jobs(1)
    graph = nx.DiGraph(edges)
    pvalues = validate_lmc(graph, table[list(graph)][:DOWHY_ROWS], n_jobs=1)[FalsifyConst.P_VALUES]
    return min(pvalue for pvalue, _ in pvalues.values()) * len(pvalues) <= 0.05


def graph_trial(whole, peer, number):
    rng = harness.generator("graph", number)
    table, edges = graph_problem(rng)
    dropped = None if whole else edges.pop(rng.integers(len(edges)))
    if peer:
        return falsify_graph(table, edges), np.nan, np.nan
    results = kerneltest.graph(table, edges=[*(f"{a} -> {b}" for a, b in edges), *table])
    named = bool(results.mends) and {results.mends[0]["cause"], results.mends[0]["effect"]} == set(dropped or ())
    return results.verdict == "rejected", named, results.verdict == "inconclusive"


def main():
    parser = harness.parser(__doc__, "200 datasets, and 60 for --select and graph")
    parser.add_argument("--sachs", metavar="CSV", help="the 7466 cells of Sachs et al. (2005)")
    options = parser.parse_args()
    peers = not options.no_peers
    with harness.pool(options) as workers:
        harness.heading("Covariates", "Link", "kerneltest", "Linear regression", "GCM")
        tables = {"breast cancer": None, **dict.fromkeys(TABLES), **({options.sachs: 400} if options.sachs else {})}
        for name in harness.chosen(tables, options):
            for strength in (0, 0.1, 0.2)[: 2 + (name in TABLES)]:
                shares = harness.repeat(
                    workers, real_trial, options.repeats or 200, name, strength, tables[name], peers
                )
                harness.row(name, strength, *(f"{share:.3f}" for share in shares.mean(axis=0)))
        if harness.chosen(["HMDA"], options):
            result = kerneltest.indep("afam", "deny", CREDIT, data=load("AER", "HMDA"))
            harness.row("HMDA: afam and deny, given eight credit columns", "", f"p = {result.pvalue:.3g}", "", "")
        if harness.chosen(["select"], options):
            harness.heading("--select", "Found", "False", "Any chosen for a shuffled target")
            for name in list(SELECTORS)[: 3 if peers else 1]:
                count = options.repeats or 60 if name == "kerneltest" else PEER_REPEATS
                found, false, _ = harness.repeat(workers, selection_trial, count, name, False).mean(axis=0)
                by_chance = (
                    ""
                    if name != "kerneltest"
                    else f"{harness.repeat(workers, selection_trial, count, name, True)[:, 2].mean():.2f}"
                )
                harness.row(name, f"{found:.2f}", f"{false:.2f}", by_chance)
        if harness.chosen(["graph"], options):
            harness.heading("graph", "Broken", "The missing edge is named first", "Inconclusive")
            for peer in (False, True)[: 1 + peers]:
                for whole in (True, False):
                    count = DOWHY_REPEATS if peer else options.repeats or 60
                    shares = pd.Series(harness.repeat(workers, graph_trial, count, whole, peer).mean(axis=0))
                    name = f"{'dowhy' if peer else 'kerneltest'}: {'the true graph' if whole else 'one edge left out'}"
                    harness.row(name, *shares.map("{:.2f}".format).replace("nan", ""))


if __name__ == "__main__":
    main()
