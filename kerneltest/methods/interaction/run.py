"""Interaction of three to six variables: Lancaster's test, Streitberg's, and the factorisation test.

A split divides the variables into two groups. Each split has a sub-test of the independence of its groups, and the
variables interact if all of those reject.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.features.fitting import fit_encoder
from kerneltest.inference.evidence import AllOf, Amended, Decision
from kerneltest.methods.interaction.details import (
    InteractionDetails,
    PairTest,
    SplitTest,
    figures,
    interaction_picture,
    v_structure,
)
from kerneltest.methods.interaction.splits import INTERACTION_SCALES, factorisation, interaction_measure, splits
from kerneltest.methods.outcome import conclude, named
from kerneltest.methods.scales import HSIC_NAMES, HSIC_SCALES
from kerneltest.result import REJECTED, Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import Hypothesis, encode_each


def _streitberg_unit(statistics: Sequence[float], decision: Decision) -> float:
    """Return the factor that turns a split's statistic into Streitberg's, or 1 if `statistics` lacks its scale."""
    if decision.scale < len(statistics) and decision.statistic:
        return statistics[decision.scale] / decision.statistic
    return 1.0


def interaction(
    data: Dataset,
    groups: Sequence[Sequence[str]],
    *,
    method: str,
    features: FeatureSettings,
    design: Design,
    null: NullSettings,
) -> Result[InteractionDetails]:
    """Test the null that the variables split into two independent groups.

    `groups` has each variable's columns. The statistics are from Sejdinovic et al. (2013) and Streitberg (1990).
    """
    count, names = len(groups), [named(group) for group in groups]
    scales = [*INTERACTION_SCALES, *(HSIC_NAMES if count == 3 else [])]
    encoders = [fit_encoder(data, group, features, scales) for group in groups]
    if method == "factorisation":
        measured = factorisation(data, groups, features, design, null)
    else:
        method = "lancaster" if count == 3 else "streitberg"
        measured = interaction_measure(data, encoders, features, design, null)
    # The null is that some split holds, so every one of them has to be rejected.
    all_splits = AllOf([design.test(test, null) for test in measured.tests])
    evidence = Amended(all_splits, all_splits.why_inconclusive, rescale=partial(_streitberg_unit, measured.statistics))
    subtests = [
        SplitTest(
            split=[[names[v] for v in group] for group in split], **figures(part, design.effect(test), null.alpha)
        )
        for split, test, part in zip(splits(count), measured.tests, all_splits.parts)
    ]
    possible = [subtest["split"] for subtest in subtests if subtest["verdict"] != REJECTED]
    details = InteractionDetails(subtests=subtests, possible_splits=possible)
    if count == 3:
        pairs = [Hypothesis.of(encoders, HSIC_SCALES, i, j) for i, j in combinations(range(3), 2)]
        details["pairwise"] = [
            PairTest(
                pair=[names[pair.x], names[pair.y]], **figures(design.test(test, null), design.effect(test), null.alpha)
            )
            for pair, test in zip(pairs, design.measure(data, partial(encode_each, encoders), pairs, null))
        ]
        if evidence.pvalue <= null.alpha and (structure := v_structure(names, details["pairwise"])):
            details["v_structure"] = structure
    return conclude(
        "interaction",
        data,
        evidence,
        design,
        null,
        method=method,
        hypothesis=f"{', '.join(names[:-1])} and {names[-1]} split into two independent groups",
        claim=f"{', '.join(names[:-1])} and {names[-1]} are all linked",
        effect=min(subtest["effect"] for subtest in subtests),
        settings=measured.settings,
        details=details,
        picture=interaction_picture(data.sample, groups, encoders),
    )
