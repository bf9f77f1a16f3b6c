"""The order of a batch's sub-tests: the findings first, and among them a likely cause before its symptoms."""

from collections.abc import Sequence

from kerneltest.methods.drift.details import DriftSubtest


def _rule(subtest: DriftSubtest) -> str:
    """Return the name of the sub-test's rule, or "" if it has none."""
    return subtest.get("rule", "").partition("(")[0]


def _is_of_one_column(subtest: DriftSubtest) -> bool:
    return "column" in subtest and "segment" not in subtest


def _rank(subtest: DriftSubtest, findings: Sequence[DriftSubtest]) -> int:
    """Return the place of the finding's kind of fault.

    A wrong batch or one of the wrong size breaks much else. A broken rule of one column is the most definite of the
    rest, and a change in one column also moves its pairs and its segments.
    """
    kind, rule = subtest["kind"], _rule(subtest)
    # A broken column can make rows equal, whereas copies of rows break only the rules about keys.
    column_broken = any(
        _is_of_one_column(each) and _rule(each) not in ("", "present", "unique", "new_keys") for each in findings
    )
    sizes = (each for each in findings if each["kind"] == "rows")
    lost_rows = sum(float(each["reference"]["value"]) - float(each["current"]["value"]) for each in sizes)
    # The first of these that holds gives the place.
    ranks = [
        # These are certain, unlike a measure of freshness, which has a score.
        kind in ("schema", "freshness") and "score" not in subtest,
        rule in ("in_period", "numeric"),
        (rule == "no_duplicates" or kind == "duplicates") and not column_broken,
        # A vanished label is the cause if it had most of the rows that are lost.
        rule == "present" and 2 * subtest["violations"] >= lost_rows > 0,
        kind == "rows",
        kind == "freshness",
        _is_of_one_column(subtest) and rule not in ("", "present"),
        _is_of_one_column(subtest),
        True,
    ]
    return ranks.index(True)


def causes_first(subtests: Sequence[DriftSubtest]) -> list[int]:
    """Return the sub-tests' indices in order. Of two rules, the one that more rows broke comes first."""
    findings = [subtest for subtest in subtests if subtest["changed"]]

    def key(subtest: DriftSubtest) -> tuple[bool, int, float, float]:
        if not subtest["changed"]:
            return True, 0, subtest["pvalue_adjusted"], subtest["pvalue"]
        return False, _rank(subtest, findings), -subtest["effect"] * ("rule" in subtest), subtest["pvalue_adjusted"]

    return sorted(range(len(subtests)), key=lambda index: key(subtests[index]))
