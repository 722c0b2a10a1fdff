"""The losses of GBTClassifier. A label is the position of its class."""

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.exact import as_doubles, exp, log, sum_of_rows
from sparkgb.core.grow.gradients import Terms


class Logistic(Objective):
    name, link, starts_at_the_mean = "logistic", "logit", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        odds = exp(-np.abs(f))  # of the less likely class, so that nothing overflows
        terms = log(1 + odds), np.empty(len(y)), np.empty(len(y))
        _finish_logistic(as_doubles(y), as_doubles(f), odds, *terms)
        return terms


class Exponential(Objective):
    """AdaBoost's loss, on the log-odds rather than on half of them."""

    name, link, starts_at_the_mean = "exponential", "logit", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        slope = 0.5 - y
        value = exp(slope * f)
        return value, slope * value, 0.25 * value


class Softmax(Objective):
    name, link, has_score_per_class = "softmax", "softmax", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        shifted = f - f.max(axis=0)
        shares = exp(shifted)
        total = sum_of_rows(shares)
        shares /= total
        return log(total) - of_label(shifted, y), shares - one_hot(y, len(f)), shares * (1 - shares)

    def newton_hessian(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray:
        """All classes step at once, so each takes (K - 1) / K of its own Newton step."""
        assert hessian is not None
        return hessian * (len(f) / max(len(f) - 1, 1))

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return log([weight / sum(rows.class_weights) for weight in rows.class_weights])


# What `lossType` can name, with the default first. For more than two classes that default becomes Softmax.
TWO_CLASS_LOSSES = (Logistic, Exponential)


@kernel
def _finish_logistic(
    y: np.ndarray,
    f: np.ndarray,
    odds: np.ndarray,
    value: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """In NumPy these few steps would cost more than the exponential and the logarithm."""
    for row in range(len(y)):
        sign, likelier = 1 - 2 * y[row], 1 / (1 + odds[row])
        value[row] += max(sign * f[row], 0.0)
        gradient[row] = sign * (likelier if sign * f[row] > 0 else odds[row] * likelier)
        hessian[row] = odds[row] * likelier * likelier


def of_label(f: np.ndarray, y: np.ndarray) -> np.ndarray:
    return f[y.astype(np.intp), np.arange(len(y))]


def one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    return (np.arange(classes)[:, None] == y) * 1.0
