"""From a model's raw scores, as scores x rows, to all that it predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.exact import exp, log
from sparkgb.core.model import links
from sparkgb.core.model.calibration import Calibration, at_place
from sparkgb.core.model.distributions import DISTRIBUTIONS, quantiles_of

QUANTILE, QUANTILES = "quantile", "quantiles"  # the losses with one such score, and with several
LEAST_SHARE = 0.03  # added to a forest's shares before they are calibrated, since a few trees give many a 0
LONGEST_LOG_TIME = 700.0


@dataclass(frozen=True)
class Readout:
    link: str
    loss: dict[str, Any]
    calibration: Calibration | None = None

    @property
    def levels(self) -> tuple[float, ...]:
        """The probability of each score's quantile, if the scores are quantiles."""
        name = self.loss["name"]
        if name == QUANTILE:
            return (self.loss["quantile"],)
        return tuple(self.loss["probabilities"]) if name == QUANTILES else ()

    @property
    def median_place(self) -> float:
        """Among the quantiles: between the two that are beside the median, or else at the nearest."""
        above = int(np.searchsorted(self.levels, 0.5))
        if not 0 < above < len(self.levels):
            return float(max(above - 1, 0))
        low, high = self.levels[above - 1 : above + 1]
        return above - (high - 0.5) / (high - low)

    @property
    def is_survival(self) -> bool:
        return self.loss["name"] in DISTRIBUTIONS

    def values(self, scores: np.ndarray) -> np.ndarray:
        """The predictions of any model without classes."""
        if self.levels:
            return at_place(self.quantiles(scores), self.median_place)
        return _times(scores[0]) if self.is_survival else links.values(self.link, scores)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """The logs of the classes' probabilities before any calibration, up to a constant for each row."""
        return log(np.maximum(scores, 0) + LEAST_SHARE) if self.link == "shares" else self._margins(scores)

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """For each class that occurs. The greatest is that of the likeliest class."""
        return self.calibration.applied(self.logits(scores)) if self.calibration else self._margins(scores)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.calibration:
            return links.probabilities("softmax", self.margins(scores))
        return links.probabilities(self.link, scores)

    def quantiles(self, scores: np.ndarray, probabilities: Sequence[float] | None = None) -> np.ndarray:
        """As quantiles x rows. Sorting a row's scores is what keeps them from crossing."""
        if self.is_survival:
            if probabilities is None or not all(0 < level < 1 for level in probabilities):
                raise InputError("a survival model's quantiles need probabilities, each between 0 and 1")
            noise = quantiles_of(self.loss["name"], tuple(map(float, probabilities)))
            return _times(scores + self.loss["scale"] * noise[:, None])
        if not self.levels:
            raise InputError("this model has no quantiles; fit it with quantileProbabilities")
        if not set(self.levels).issuperset(
            probabilities := self.levels if probabilities is None else probabilities
        ):
            raise InputError(f"this model has only the quantiles {list(self.levels)}")
        found = np.sort(scores, axis=0)
        found = self.calibration.applied(found) if self.calibration else found
        return found[[self.levels.index(level) for level in probabilities]]

    def survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The chance that there is no event up to each time. `times` is times x rows, or times x 1."""
        if not self.is_survival:
            raise InputError("this is no survival model")
        if not (times >= 0).all():
            raise InputError("the times to survive to must be numbers of at least 0")
        return DISTRIBUTIONS[self.loss["name"]].survival((log(times) - scores) / self.loss["scale"])

    def _margins(self, scores: np.ndarray) -> np.ndarray:
        return links.margins(self.link, scores)


def _times(log_times: np.ndarray) -> np.ndarray:
    return exp(np.clip(log_times, -LONGEST_LOG_TIME, LONGEST_LOG_TIME))
