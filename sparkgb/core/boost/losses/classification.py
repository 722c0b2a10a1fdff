"""The losses of GBTClassifier. A label is the position of its class."""

import numpy as np

from sparkgb.core.base.jit import kernel
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.exact import as_doubles, exp, exp_of, log, log_of
from sparkgb.core.grow.gradients import Terms


class Logistic(Objective):
    name, link, starts_at_the_mean = "logistic", "logit", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        terms = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
        _logistic(as_doubles(y), as_doubles(f), *terms)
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
        terms = np.empty(len(y)), np.empty(f.shape), np.empty(f.shape)
        _softmax(as_doubles(y), as_doubles(f), np.empty(len(y)), *terms)
        return terms

    def newton_hessian(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray:
        """All classes step at once, so each takes (K - 1) / K of its own Newton step."""
        assert hessian is not None
        return hessian * (len(f) / max(len(f) - 1, 1))

    def base_score(self, rows: TrainingRows) -> np.ndarray:
        return log([weight / sum(rows.class_weights) for weight in rows.class_weights])


# What `lossType` can name, with the default first. For more than two classes that default becomes Softmax.
TWO_CLASS_LOSSES = (Logistic, Exponential)


@kernel
def _logistic(
    y: np.ndarray, f: np.ndarray, value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> None:
    """In NumPy the small steps would cost more than the exponential and the logarithm."""
    for row in range(len(y)):
        hessian[row] = exp_of(-abs(f[row]))  # the odds of the less likely class, so that nothing overflows
    for row in range(len(y)):
        value[row] = log_of(1 + hessian[row])
    for row in range(len(y)):
        odds = hessian[row]
        sign, likelier = 1 - 2 * y[row], 1 / (1 + odds)
        value[row] += max(sign * f[row], 0.0)
        gradient[row] = sign * (likelier if sign * f[row] > 0 else odds * likelier)
        hessian[row] = odds * likelier * likelier


@kernel
def _softmax(
    y: np.ndarray,
    f: np.ndarray,
    total: np.ndarray,
    value: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """`f` is classes x rows. Until the end, `value` holds each row's greatest score."""
    for row in range(len(y)):
        value[row], total[row] = -np.inf, 0.0
    for scores in f:
        for row in range(len(y)):
            value[row] = max(value[row], scores[row])
    for place in range(len(f)):
        for row in range(len(y)):
            gradient[place, row] = exp_of(f[place, row] - value[row])
            total[row] += gradient[place, row]
    for place in range(len(f)):
        for row in range(len(y)):
            share = gradient[place, row] / total[row]
            gradient[place, row], hessian[place, row] = share - (y[row] == place), share * (1 - share)
    for row in range(len(y)):
        value[row] = f[int(y[row]), row] - value[row]
    for row in range(len(y)):
        value[row] = log_of(total[row]) - value[row]


def of_label(f: np.ndarray, y: np.ndarray) -> np.ndarray:
    return f[y.astype(np.intp), np.arange(len(y))]


def one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    return (np.arange(classes)[:, None] == y) * 1.0
