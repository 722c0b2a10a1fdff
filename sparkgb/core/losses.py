"""The losses. Each is a function L(y, F) of one row's label and score."""

from dataclasses import asdict, dataclass
from typing import ClassVar

import numpy as np

from sparkgb.core.errors import LossError, SparkGBError
from sparkgb.core.exact import as_doubles, exp, log
from sparkgb.core.jit import kernel

Terms = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # L, dL/dF, d2L/dF2


class Loss:
    """Subclass this to train on a loss of your own: write `value` and `gradient`, and `hessian` if you can.

    The methods get the labels `y` and scores `f` of some rows as NumPy arrays and return one number a row.
    For a classifier `y` is 0 or 1 and `f` is the log-odds. `link` says how a regressor turns F into a
    prediction: "identity", "log" (it predicts exp(F)) or "logit".
    """

    link: ClassVar[str] = "identity"

    def value(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        raise NotImplementedError("a Loss needs a value method")

    def gradient(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        raise NotImplementedError("a Loss needs a gradient method")

    def hessian(self, y: np.ndarray, f: np.ndarray) -> np.ndarray | None:
        """Without a second derivative, or where it is a poor guide, steps are found by line search."""
        return None


@dataclass(frozen=True)
class BuiltIn(Loss):
    """A loss that a saved model can name. It computes its three terms together, as they share their work."""

    name: ClassVar[str]
    takes_all_scores: ClassVar[bool] = False  # `f` is then scores x rows

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        raise NotImplementedError

    def curvature(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray | None:
        """What a Newton step divides by."""
        return hessian

    def label_fault(self, least: float) -> str | None:
        """What the labels must be, if the least of them is not."""
        return None

    def value(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.terms(y, f)[0]

    def gradient(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return self.terms(y, f)[1]

    def hessian(self, y: np.ndarray, f: np.ndarray) -> np.ndarray | None:
        return self.terms(y, f)[2]


class Squared(BuiltIn):
    name = "squared"

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        error = f - y
        return 0.5 * error * error, error, np.ones(len(y))


class Absolute(BuiltIn):
    name = "absolute"
    quantile = 0.5

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        error = f - y
        return np.abs(error), np.sign(error), None


@dataclass(frozen=True)
class Quantile(BuiltIn):
    name = "quantile"
    quantile: float

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        slope = (f > y) * (1 - self.quantile) - (f < y) * self.quantile
        return slope * (f - y), slope, None


@dataclass(frozen=True)
class Huber(BuiltIn):
    name = "huber"
    delta: float

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        error = f - y
        slope = np.clip(error, -self.delta, self.delta)
        return slope * (error - 0.5 * slope), slope, (slope == error) * 1.0

    def curvature(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray:
        """Of the parabola that touches the loss from above; the true one is zero for every outlier."""
        return self.delta / np.maximum(np.abs(f - y), self.delta)


class Poisson(BuiltIn):
    """Half the deviance, as are the next two, so that a perfect fit has a loss of zero."""

    name, link = "poisson", "log"

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        mean = exp(f)
        return mean - y + y * (log(y + (y == 0)) - f), mean - y, mean

    def label_fault(self, least: float) -> str | None:
        return "of at least 0" if least < 0 else None


class Gamma(BuiltIn):
    name, link = "gamma", "log"

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        ratio = y * exp(-f)
        return ratio - 1 + f - log(y), 1 - ratio, ratio

    def label_fault(self, least: float) -> str | None:
        return "above 0" if least <= 0 else None


@dataclass(frozen=True)
class Tweedie(BuiltIn):
    name, link = "tweedie", "log"
    power: float  # between 1 and 2

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        one, two = 1 - self.power, 2 - self.power
        observed, expected = y * exp(one * f), exp(two * f)
        value = exp(two * log(y)) / (one * two) - observed / one + expected / two
        return value, expected - observed, two * expected - one * observed

    def label_fault(self, least: float) -> str | None:
        return "of at least 0" if least < 0 else None


class Logistic(BuiltIn):
    name, link = "logistic", "logit"

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        odds = exp(-np.abs(f))  # of the less likely class, so that nothing overflows
        terms = log(1 + odds), np.empty(len(y)), np.empty(len(y))
        _finish_logistic(as_doubles(y), as_doubles(f), odds, *terms)
        return terms


class Exponential(BuiltIn):
    """AdaBoost's loss, on the log-odds rather than on half of them."""

    name, link = "exponential", "logit"

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        slope = 0.5 - y
        value = exp(slope * f)
        return value, slope * value, 0.25 * value


class Softmax(BuiltIn):
    name, link, takes_all_scores = "softmax", "softmax", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        shifted = f - f.max(axis=0)
        shares = exp(shifted)
        total = sum_of_rows(shares)
        shares /= total
        return log(total) - _of_label(shifted, y), shares - _one_hot(y, len(f)), shares * (1 - shares)

    def curvature(self, y: np.ndarray, f: np.ndarray, hessian: np.ndarray | None) -> np.ndarray:
        """All classes step at once, so each takes (K - 1) / K of its own Newton step."""
        assert hessian is not None
        return hessian * (len(f) / max(len(f) - 1, 1))


class Votes(BuiltIn):
    """SAMME's loss. Its value is the row's AdaBoost weight, so a Newton tree is a weighted Gini tree."""

    name, link, takes_all_scores = "adaboost", "softmax", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        weight = exp(-_of_label(f, y))
        return weight, -weight * _one_hot(y, len(f)), weight


@dataclass(frozen=True)
class BaggedMean(BuiltIn):
    """A forest's trees do not build on each other: each sees the residuals at F_0, which is `centre`."""

    name = "baggedMean"
    centre: float

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        return 0.5 * (f - y) * (f - y), self.centre - y, np.ones(len(y))


class BaggedShares(BuiltIn):
    """The same for classes, from F_0 = 0: leaves hold the classes' shares, and splits are by Gini."""

    name, link, takes_all_scores = "baggedShares", "shares", True

    def terms(self, y: np.ndarray, f: np.ndarray) -> Terms:
        target = _one_hot(y, len(f))
        return 0.5 * sum_of_rows((f - target) * (f - target)), -target, np.ones(len(y))


BUILT_IN: dict[str, type[BuiltIn]] = {kind.name: kind for kind in BuiltIn.__subclasses__()}
CUSTOM = "custom"
NOT_GRADIENT_BOOSTING = (Votes.name, BaggedMean.name, BaggedShares.name)


def describe(loss: Loss) -> dict[str, str | float]:
    """What a saved model keeps of its loss."""
    if isinstance(loss, BuiltIn) and type(loss) in BUILT_IN.values():
        return {"name": loss.name, **asdict(loss)}
    return {"name": CUSTOM}


def rebuild(description: dict[str, str | float]) -> Loss | None:
    """None for a user's loss, whose code a saved model does not hold."""
    numbers = {key: value for key, value in description.items() if key != "name"}
    return None if description["name"] == CUSTOM else BUILT_IN[str(description["name"])](**numbers)


def newton_terms(loss: Loss, y: np.ndarray, scores: np.ndarray) -> Terms:
    """Any loss's value by row, and its gradient and curvature as (scores or trees) x rows."""
    y = as_doubles(y)
    with np.errstate(all="ignore"):  # callers check their sums
        if isinstance(loss, BuiltIn):
            f = scores if loss.takes_all_scores else scores[0]
            value, gradient, hessian = loss.terms(y, f)
            hessian = loss.curvature(y, f, hessian)
        else:
            value, gradient = value_and_gradient(loss, y, scores)
            hessian = np.maximum(user_method(loss, "hessian", y, scores[0]), 0) if has_hessian(loss) else None
    return value, np.atleast_2d(gradient), None if hessian is None else np.atleast_2d(hessian)


def value_and_gradient(loss: Loss, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(loss, BuiltIn):
        return newton_terms(loss, y, scores)[:2]
    value, gradient = (user_method(loss, name, as_doubles(y), scores[0]) for name in ("value", "gradient"))
    return value, gradient[None]


def has_hessian(loss: Loss) -> bool:
    return type(loss).hessian is not Loss.hessian


def sum_of_rows(matrix: np.ndarray) -> np.ndarray:
    """Added in order: the order of `np.sum` depends on the shape."""
    total = matrix[0].copy()
    for row in matrix[1:]:
        total += row
    return total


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


def _of_label(f: np.ndarray, y: np.ndarray) -> np.ndarray:
    return f[y.astype(np.intp), np.arange(len(y))]


def _one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    return (np.arange(classes)[:, None] == y) * 1.0


def user_method(loss: Loss, method: str, y: np.ndarray, f: np.ndarray) -> np.ndarray:
    name = f"{type(loss).__name__}.{method}"
    try:
        result = getattr(loss, method)(y.copy(), f.copy())  # copies, in case it works in place
        if result is None or np.shape(result) not in ((), y.shape):
            found = "None" if result is None else f"shape {np.shape(result)}"
            raise LossError(f"{name} returned {found} for {len(y)} rows")
        return np.full(y.shape, result, np.float64)
    except SparkGBError:
        raise
    except Exception as error:
        raise LossError(f"{name} raised {type(error).__name__}: {error}") from error
