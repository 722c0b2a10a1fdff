"""What a fit shows while it runs, and what it leaves as `model.summary`."""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tqdm import tqdm

from sparkgb.core.boost.progress import Progress

_SECONDS_BETWEEN_LINES = 15

logger = logging.getLogger("sparkgb")

LISTENERS: list[Callable[[Any], None]] = []  # each is called with the model of every `fit`


@dataclass(frozen=True)
class TrainingSummary:
    engine: str  # the one that finished the fit
    objectiveHistory: list[float]  # the mean training loss at the start, and after each round
    validationHistory: list[float]  # evalMetric likewise; empty without validation rows
    bestIteration: int  # the rounds that the model kept: its place in the histories
    seconds: dict[str, float]  # by phase
    tuning: dict[str, Any] | None = None  # what autoTune tried and chose
    validationHistories: dict[str, list[float]] = field(default_factory=dict)  # for each entry of evalMetric

    @property
    def totalIterations(self) -> int:
        return len(self.objectiveHistory) - 1

    def to_dict(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}


class _UnlessConfigured(logging.Handler):
    """Prints our log for a program that has set up no logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if logger.handlers == [self] and not logging.getLogger().handlers:
            tqdm.write(f"sparkgb: {record.getMessage()}", file=sys.stderr)


logger.addHandler(_UnlessConfigured())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


class ProgressDisplay:
    """A bar in a terminal or a notebook, and a log line now and then elsewhere."""

    def __init__(self, metrics: Sequence[str], shows_loss: bool) -> None:
        self._metrics, self._shows_loss = metrics, shows_loss
        self._bar: Any = None
        self._first: tuple[int, float] | None = None
        self._last_line = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        now, total = time.monotonic(), progress.stopping.rounds
        losses = [f"loss {progress.objective[-1]:.6g}"] if self._shows_loss else []
        losses += [
            f"validation {name} {value:.6g}"
            for name, value in zip(self._metrics, progress.metrics[-1], strict=False)
        ]
        if self._first is None:
            self._first = progress.rounds, now
            if logger.isEnabledFor(logging.INFO) and ("ipykernel" in sys.modules or sys.stderr.isatty()):
                self._bar = tqdm(desc="sparkgb", total=total, initial=progress.rounds, unit="round")
        if self._bar is not None:
            self._bar.set_postfix_str(", ".join(losses), refresh=False)
            self._bar.update(progress.rounds - self._bar.n)
        elif progress.is_done or (
            now - self._last_line > _SECONDS_BETWEEN_LINES and progress.rounds > self._first[0]
        ):
            if not progress.is_done:
                pace = (now - self._first[1]) / (progress.rounds - self._first[0])
                losses.append(f"{tqdm.format_interval(pace * (total - progress.rounds))} left")
            logger.info("%s", ", ".join([f"round {progress.rounds} of {total}", *losses]))
            self._last_line = now

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
