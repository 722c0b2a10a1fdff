"""The two ways in which the driver may end a fit early: a user's callback, and the clock."""

import logging
import time
from collections.abc import Sequence

import numpy as np

from sparkgb.core.boost.progress import Progress
from sparkgb.core.boost.settings import Callback

TRAINING_LOSS = "trainingLoss"

logger = logging.getLogger("sparkgb")


class Supervisor:
    """Call it whenever `progress` has moved on, by however many rounds."""

    def __init__(
        self,
        progress: Progress,
        deadline: float,
        callbacks: Sequence[Callback] = (),
        metrics: Sequence[str] = (),
    ) -> None:
        """`deadline` is a `time.monotonic()`, and `metrics` names those of the validation rows."""
        self._progress, self._callbacks, self._metrics = progress, callbacks, metrics
        self._heard = progress.rounds
        progress.deadline = deadline

    def __call__(self, report: object = None) -> None:
        progress = self._progress
        while self._heard < progress.rounds:
            self._heard += 1
            answers = [callback(self._heard, self._metrics_of(self._heard)) for callback in self._callbacks]
            # Not any true value, since a function that only logs may return a count of bytes.
            if any(answer is True or answer is np.True_ for answer in answers):
                logger.info("a callback stopped the fit after round %d", self._heard)
                progress.stop_at(self._heard)
        if progress.rounds and not progress.is_done and time.monotonic() > progress.deadline:
            logger.info("maxTimeInSeconds stopped the fit after round %d", progress.rounds)
            progress.stop_at(progress.rounds)

    def _metrics_of(self, rounds: int) -> dict[str, float]:
        found = zip(self._metrics, self._progress.metrics[rounds], strict=False)
        return {TRAINING_LOSS: self._progress.objective[rounds], **dict(found)}
