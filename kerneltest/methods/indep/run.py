"""The test of independence of two variables, from the cross-covariance of their kernel features.

HSIC is that matrix's squared norm, and COCO its top singular value. RDC is the top singular value for whitened random
features of the ranks. Each is tested at pairs of scales (kernels and bandwidths) that share the level.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.features.copula import fit_copula_encoder
from kerneltest.features.encoder import ScaleWeights
from kerneltest.features.fitting import fit_encoder
from kerneltest.methods.indep.details import IndepDetails, witness_picture
from kerneltest.methods.outcome import conclude, describe_features, independence_statements
from kerneltest.methods.scales import HSIC_SCALES, describe_scales
from kerneltest.regression.conditional import VariablePairs, measure_given
from kerneltest.result import Inconclusive, Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import Hypothesis, encode_each
from kerneltest.statistics.norms import TopSingularValue
from kerneltest.support.errors import InputError

# COCO takes a singular value decomposition for every resample and scale, so it has fewer scales and features.
_COCO_SCALES: ScaleWeights = {(1, 1): 4, (1 / 2, 1 / 2): 1, (1 / 4, 1 / 4): 1, (1 / 8, 1 / 8): 1}
_COCO_RANK = 48
# Features that keep less of the two kernels' variance would miss even a perfect relation between two columns.
_LEAST_KEPT = 0.005
_SCALES: dict[str, ScaleWeights] = {"hsic": HSIC_SCALES, "coco": _COCO_SCALES, "rdc": {(1, 1): 1}}


def _conditional(
    data: Dataset,
    x: Sequence[str],
    y: Sequence[str],
    given: Sequence[str],
    features: FeatureSettings,
    design: Design,
    null: NullSettings,
) -> Result[IndepDetails]:
    """Test the null that x is independent of y given other columns (Zhang et al., 2011; Strobl et al., 2019)."""
    (attempt,) = measure_given(data, VariablePairs([x, y], [(0, 1)]), given, features, design, null)
    evidence = attempt.evidence(null)
    decision = evidence.decide(null.alpha)
    return conclude(
        "indep",
        replace(data, notes=[*data.notes, *attempt.all_notes]),
        evidence,
        design,
        null,
        method="conditional-hsic",
        **independence_statements(x, y, given),
        effect=attempt.test.effect(),
        settings={
            **describe_features(features, [encoder.scales[0].describe() for encoder in attempt.encoders]),
            "regression": attempt.regression,
        },
        details=IndepDetails(varies_with_given=attempt.varies_with_given(decision)),
        picture=witness_picture(data, x, y, attempt.test, decision.scale),
    )


def indep(
    data: Dataset,
    x: Sequence[str],
    y: Sequence[str],
    given: Sequence[str] = (),
    *,
    method: str,
    features: FeatureSettings,
    design: Design,
    null: NullSettings,
) -> Result[IndepDetails]:
    """Test the null that x is independent of y. HSIC and COCO are from Gretton et al. (2005, 2007)."""
    if given and method != "hsic":
        raise InputError("--method is not used with --given. Leave it out.")
    if given:
        return _conditional(data, x, y, given, features, design, null)
    if method == "rdc":
        features.refuse("with --method rdc", "kernel", "bandwidth", "exact", "features", "scale", "text_kernel")
        encoders = [fit_copula_encoder(data, columns, features) for columns in (x, y)]
    else:
        most = _COCO_RANK if method == "coco" and not features.rank else None
        names = [name for pair in _SCALES[method] for name in pair]
        encoders = [fit_encoder(data, columns, features, names, most) for columns in (x, y)]
    hypothesis = Hypothesis.of(encoders, _SCALES[method])
    if method != "hsic":
        hypothesis = replace(hypothesis, statistic=TopSingularValue())
    (test,) = design.measure(data, partial(encode_each, encoders), [hypothesis], null)
    evidence = design.test(test, null)
    strongest = evidence.decide(null.alpha).scale
    described = describe_scales(encoders, test)
    kept = max((1 - scale["x"]["error"]) * (1 - scale["y"]["error"]) for scale in described)
    if kept < _LEAST_KEPT and not features.rank:
        cause = f"with so many columns, the features hold only {kept:.1%} of the kernel"
        evidence = evidence.or_inconclusive(Inconclusive(f"{cause}. Raise --rank, or use fewer columns or fsic."))
    settings = describe_features(features, [described[strongest]["x"], described[strongest]["y"]])
    if method == "rdc":
        settings = {"scale": features.scale, "approximation": settings["approximation"] | {"features": "random sines"}}
    return conclude(
        "indep",
        data,
        evidence,
        design,
        null,
        method=method,
        **independence_statements(x, y),
        effect=design.effect(test),
        settings={**settings, "scales": described, "strongest_scale": strongest},
        details=IndepDetails(singular_values=np.linalg.svd(test.matrices[strongest], compute_uv=False)[:10].tolist()),
        picture=witness_picture(data, x, y, test, strongest),
    )
