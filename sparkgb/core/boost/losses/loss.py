"""The class that users subclass for a loss of their own, and how its methods are called."""

import numpy as np

from sparkgb.core.base.errors import LossError, SparkGBError

CUSTOM = "custom"  # what a saved model calls any such loss


class Loss:
    """Subclass this to train on a loss of your own: write `value` and `gradient`, and `hessian` if you can.

    The methods get the labels `y` and scores `f` of some rows as NumPy arrays and return one number a row.
    For a classifier `y` is 0 or 1 and `f` is the log-odds. `link` says how a regressor turns F into a
    prediction: "identity", "log" (it predicts exp(F)) or "logit".
    """

    link: str = "identity"

    def value(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        raise NotImplementedError("a Loss needs a value method")

    def gradient(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        raise NotImplementedError("a Loss needs a gradient method")

    def hessian(self, y: np.ndarray, f: np.ndarray) -> np.ndarray | None:
        """Without a second derivative, or where it is a poor guide, steps are found by line search."""
        return None


def has_hessian(loss: Loss) -> bool:
    return type(loss).hessian is not Loss.hessian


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
