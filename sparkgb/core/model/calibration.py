"""What `calibrate` puts between a model's raw scores and its predictions."""

from typing import NamedTuple

import numpy as np


class ClassCalibration(NamedTuple):
    """A class's new logit is slope x its old one, plus its shift. For two classes that is Platt's scaling."""

    slope: float
    shifts: tuple[float, ...]  # for each class that occurs

    def applied(self, logits: np.ndarray) -> np.ndarray:
        return self.slope * logits + np.array(self.shifts)[:, None]


class QuantileCalibration(NamedTuple):
    """Each new quantile lies between two of the old ones, or is shifted beyond the outermost."""

    places: tuple[float, ...]  # 1.25 is a quarter of the way from the second old quantile to the third
    shifts: tuple[float, ...]

    def applied(self, quantiles: np.ndarray) -> np.ndarray:
        both = zip(self.places, self.shifts, strict=True)
        found = np.array([at_place(quantiles, place) + shift for place, shift in both])
        return np.maximum.accumulate(found)  # which only undoes rounding


Calibration = ClassCalibration | QuantileCalibration


def at_place(quantiles: np.ndarray, place: float) -> np.ndarray:
    """From quantiles x rows."""
    below, share = int(place), place % 1
    return quantiles[below] + share * (quantiles[below + 1] - quantiles[below]) if share else quantiles[below]
