"""From scores to predictions."""

import numpy as np

from sparkgb.core.exact import exp, sum_of_rows

REGRESSION_LINKS = ("identity", "log", "logit")
CLASS_LINKS = ("logit", "softmax", "shares")


def values(link: str, scores: np.ndarray) -> np.ndarray:
    """A regressor's predictions, from scores x rows."""
    if link == "logit":
        return probabilities(link, scores)[1]
    return exp(scores[0]) if link == "log" else scores[0]


def margins(link: str, scores: np.ndarray) -> np.ndarray:
    """A score for each class that occurs, as classes x rows."""
    return np.array([-0.5, 0.5])[:, None] * scores if link == "logit" else scores


def probabilities(link: str, scores: np.ndarray) -> np.ndarray:
    shares = margins(link, scores)
    if link != "shares":
        shares = exp(shares - shares.max(axis=0))
    return shares / sum_of_rows(shares)
