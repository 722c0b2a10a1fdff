"""What the launches of one fit share: the work that is left, and how fast it goes."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.boost.loop import Plan
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.prepare.binner import Binner
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import Options
from sparkgb.engines.resident.failures import CannotGoOn

_LEAST_WORKER_BYTES = 2 * 2**20
_FRUITLESS_LAUNCHES = 3
_SECONDS_FOR_A_VALUE_AND_LEVEL = 0.18e-9  # until a round has been timed
_SAMPLED_SHARE = 0.5  # of that time, if splits are searched on a sample
_ROUNDS_TO_PLACE = 20
_REBUILDING_SHARE = 0.15  # of a round's time
_USUAL_DEPTH = 10  # trees with a limit on their leaves seldom go deeper

logger = logging.getLogger("sparkgb")


def wanted_workers(dataset: Dataset, binner: Binner, options: Options) -> int:
    """The most that are of use."""
    return options.workers or dataset.useful_tasks(binner, _LEAST_WORKER_BYTES)


@dataclass
class Boosting:
    """Times decide only where rounds run. They never shape the model."""

    dataset: Dataset
    binner: Binner
    plan: Plan
    progress: Progress
    options: Options
    on_report: Callable[[Report], None]
    round_seconds: float = field(init=False)  # on one worker
    _fruitless: int = 0
    _announced: str = ""

    def __post_init__(self) -> None:
        self.round_seconds = self.binner.size * self.levels
        self.round_seconds *= _SECONDS_FOR_A_VALUE_AND_LEVEL
        self.round_seconds *= _SAMPLED_SHARE if self.progress.folds < FOLDS else 1.0

    @property
    def levels(self) -> int:
        return min(max(self.plan.rules.max_depth, 1), _USUAL_DEPTH)

    @property
    def wanted(self) -> int:
        return wanted_workers(self.dataset, self.binner, self.options)

    @property
    def seconds_left(self) -> float:
        """On one worker, unless the fit stops early."""
        return self.round_seconds * (self.progress.stopping.rounds - self.progress.rounds)

    def saving(self, workers: int, more_workers: int) -> float:
        """The seconds by which the fit would end sooner."""
        return self.seconds_left * (1 / workers - 1 / more_workers)

    def relaunch_seconds(self, workers: int) -> float:
        """About what it costs to place the rows anew, and to add the trees so far to their scores."""
        rounds = _ROUNDS_TO_PLACE + _REBUILDING_SHARE * self.progress.rounds
        return rounds * self.round_seconds / workers

    def note_pace(self, rounds: int, seconds: float, workers: int) -> None:
        if rounds:
            self.round_seconds = seconds * workers / rounds

    def announce(self, workers: int, reason: str) -> None:
        if (line := f"engine: resident, with {workers} worker(s), {reason}") != self._announced:
            logger.info("%s", line)
            self._announced = line

    def note_failure(self, error: Exception, rounds_before: int) -> None:
        self._fruitless = 0 if self.progress.rounds > rounds_before else self._fruitless + 1
        if self._fruitless == _FRUITLESS_LAUNCHES:
            raise CannotGoOn(f"{self._fruitless} launches in a row made no progress ({error})", False)
        logger.warning(
            "the workers stopped after round %d and are launched again: %s", self.progress.rounds, error
        )

    def note_success(self) -> None:
        self._fruitless = 0
