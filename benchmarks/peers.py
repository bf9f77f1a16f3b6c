"""Other tools' p-values, with their default settings."""

import numpy as np


def _matrix(values):
    return np.asarray(values, float).reshape(len(values), -1)


def hyppo_hsic(x, y):
    from hyppo.independence import Hsic

    return Hsic().test(_matrix(x), _matrix(y))[1]


def hyppo_dcorr(x, y):
    from hyppo.independence import Dcorr

    return Dcorr().test(_matrix(x), _matrix(y))[1]


def hyppo_mmd(reference, current):
    from hyppo.ksample import MMD

    return MMD().test(_matrix(reference), _matrix(current))[1]


def boosted_classifier(reference, current):
    """scikit-learn's boosting learns to tell the tables apart on half the rows. Its scores on the rest are compared."""
    from scipy.stats import mannwhitneyu
    from sklearn.ensemble import HistGradientBoostingClassifier

    rows, label = np.vstack([reference, current]), np.repeat([False, True], [len(reference), len(current)])
    scores = HistGradientBoostingClassifier(random_state=0).fit(rows[::2], label[::2]).decision_function(rows[1::2])
    return mannwhitneyu(scores[label[1::2]], scores[~label[1::2]], alternative="greater").pvalue


def dcor_permutation(x, y):
    from dcor.independence import distance_covariance_test

    return distance_covariance_test(x, y, num_resamples=999).pvalue


def causal_learn(x, y, given=None):
    from causallearn.utils.KCI.KCI import KCI_CInd, KCI_UInd

    if given is None:
        return KCI_UInd().compute_pvalue(_matrix(x), _matrix(y))[0]
    return KCI_CInd().compute_pvalue(_matrix(x), _matrix(y), _matrix(given))[0]


INDEPENDENCE = {"hyppo Hsic": hyppo_hsic, "hyppo Dcorr": hyppo_dcorr, "causal-learn": causal_learn}
