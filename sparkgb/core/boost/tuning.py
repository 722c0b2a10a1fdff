"""autoTune: a few settings are tried on held-out rows, and the best is then fitted to all rows."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from sparkgb.core.boost import defaults
from sparkgb.core.boost.engine import Engine
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.metrics.registry import metric_named
from sparkgb.core.boost.progress import Progress
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.supervision import Supervisor
from sparkgb.core.data.roles import GROUP
from sparkgb.core.prepare.holding_out import trial_rows
from sparkgb.core.prepare.preparation import Prepared
from sparkgb.core.prepare.row_views import AllForTraining

Values = dict[str, Any]  # by the name of a field of Settings

# The settings that may be chosen, with the names of their Params.
TUNED = {
    "rounds": "maxIter",
    "step_size": "stepSize",
    "max_depth": "maxDepth",
    "max_leaves": "maxLeaves",
    "split_shrinkage": "splitShrinkage",
    "sample_rate": "subsamplingRate",
    "feature_subset": "featureSubsetStrategy",
}

_TRIAL_STEP_SIZE, _TRIAL_DISTANCE = 0.25, 30.0  # a distance is the rounds times the step size
_PATIENCE = 12
_MARGIN = 0.005  # by which another setting must beat the first, since held-out rows are noisy too
_LUCKY_ROWS = 4  # and by what so many of them can change
_STEP_SIZE, _LARGEST_STEP_SIZE = 0.08, 0.3
_FEWEST_ROUNDS, _MOST_ROUNDS = 50, 400
_USUAL_DISTANCE = 20.0  # about that of the defaults
_SECONDS_BETWEEN_LINES = 15

logger = logging.getLogger("sparkgb")


class Trial(NamedTuple):
    values: Values
    progress: Progress
    step_size: float

    @property
    def metric(self) -> float:
        return self.progress.validation[self.progress.best_round]


class Tuning(NamedTuple):
    rows: int  # that the trials trained on
    held_out_rows: int
    trials: list[Trial]
    chosen: Values

    def report(self) -> dict[str, Any]:
        """As `summary.tuning` has it."""
        trials = [
            {
                "params": _as_params(trial.values | {"step_size": trial.step_size}),
                "totalIterations": trial.progress.rounds,
                "bestIteration": trial.progress.best_round,
                "metric": trial.metric,
            }
            for trial in self.trials
        ]
        return {
            "rows": self.rows,
            "heldOutRows": self.held_out_rows,
            "trials": trials,
            "chosen": _as_params(self.chosen),
        }


def tune(engine: Engine, prepared: Prepared, settings: Settings, deadline: float) -> tuple[Prepared, Tuning]:
    """All rows as training rows, and the values for the settings that are open."""
    everything = prepared.viewed(AllForTraining()) if prepared.info.validation_rows else prepared
    searched = trial_rows(prepared, settings.seed)
    if isinstance(searched, str):
        logger.warning("autoTune: %s, so the defaults stay", searched)
        return everything, Tuning(0, 0, [], {})
    info = searched.info
    logger.info("autoTune: trying settings on %d rows, with %d held out", info.rows, info.validation_rows)
    # Held-out rows without their twins make a model seem to overfit sooner than it does.
    is_biased = not prepared.info.validation_rows and prepared.repeats.hides_twins
    is_biased &= GROUP not in prepared.source.names  # whole queries are held out, whatever twins they have
    usual, shallow, deep = _candidates(everything, settings)
    lanes = [[usual] if is_biased or shallow == usual else [usual, shallow]]
    if deep not in lanes[0]:
        lanes.append([deep])
    trials = _run_all(engine, searched, settings, lanes, deadline)
    if not (trials := [trial for trial in trials if not trial.progress.is_stopped]):
        logger.warning("autoTune: maxTimeInSeconds leaves no time for a trial, so the defaults stay")
        return everything, Tuning(0, 0, [], {})
    sign = -1 if metric_named(settings.metric)[0].higher_is_better else 1
    # About what one held-out row can change. A smaller difference is luck, above all if no row is wrong yet.
    luck = (1.0 if searched.classes else 2 * abs(trials[0].metric)) / info.validation_rows
    margin = max(_MARGIN * abs(trials[0].metric), _LUCKY_ROWS * luck)
    best = min(trials, key=lambda own: sign * own.metric - margin * (own is trials[0]))
    distance = _distance(best, luck * bool(searched.classes), everything.info.rows / info.rows)
    distance = max(distance, _USUAL_DISTANCE * is_biased)
    chosen = best.values | _length(distance, best, settings)
    logger.info("autoTune: fitting all rows with %s", _title(chosen))
    return everything, Tuning(info.rows, info.validation_rows, trials, chosen)


def _candidates(prepared: Prepared, settings: Settings) -> list[Values]:
    """For most data, for noisy data whose features seldom interact, and for clean data."""
    features = prepared.binning.layout.features
    leaves = defaults.leaves_for(prepared.info.rows)
    candidates: list[Values] = [
        {"sample_rate": 0.7},
        {"sample_rate": 0.7, "max_depth": 4, "feature_subset": "0.3" if features > 10 else "3"},
        {"max_depth": 12, "max_leaves": 2 * leaves, "split_shrinkage": 4.0, "feature_subset": "0.6"},
    ]
    is_open = set(settings.tuned)
    if not is_open >= {"max_depth", "max_leaves"}:
        is_open -= {"max_depth", "max_leaves"}
    if settings.reg_lambda is not None:
        is_open.discard("split_shrinkage")
    return [{name: value for name, value in own.items() if name in is_open} for own in candidates]


def _for_a_trial(settings: Settings, values: Values) -> Settings:
    length: Values = {}
    if "rounds" in settings.tuned:
        step_size = _given_step_size(settings) or _TRIAL_STEP_SIZE
        length = {
            "rounds": min(math.ceil(_TRIAL_DISTANCE / step_size), 10 * _MOST_ROUNDS),
            "step_size": step_size,
        }
    elif not _given_step_size(settings):
        length = {"step_size": defaults.rounded_step(defaults.step_for(settings.rounds, _TRIAL_STEP_SIZE))}
    return replace(settings, **values | length, other_metrics=(), patience=settings.patience or _PATIENCE)


def _run_all(
    engine: Engine, searched: Prepared, settings: Settings, lanes: list[list[Values]], deadline: float
) -> list[Trial]:
    """Lanes may run side by side. Their fits are made here, so that only one finds the statistics."""
    fits = [[(values, Fit(searched, _for_a_trial(settings, values))) for values in lane] for lane in lanes]
    is_over = threading.Event()
    try:
        found = engine.side_by_side(
            [partial(_run, lane, settings.metric, is_over, deadline) for lane in fits], fits[0][0][1].binner
        )
    finally:
        is_over.set()  # after an interrupt, a lane may still be running
    return [trial for lane in found for trial in lane]


def _run(
    lane: list[tuple[Values, Fit]], metric: str, is_over: threading.Event, deadline: float, engine: Engine
) -> list[Trial]:
    """The later trials are given up if they fall far behind the first."""
    trials: list[Trial] = []
    for values, fit in lane:
        plan, progress = fit.begin(partial(engine.rows_at, fit.binner))
        if trials:
            better = max if progress.stopping.higher_is_better else min
            pace = tuple(accumulate(trials[0].progress.validation, better))
            progress.stopping = progress.stopping._replace(pace=pace)
        engine.boost(fit.binner, plan, progress, _watcher(_title(values), progress, is_over, deadline))
        trials.append(Trial(values, progress, fit.chosen.step_size))
        outcome = f"{metric} {trials[-1].metric:.6g} in round {progress.best_round} of {progress.rounds}"
        logger.info("autoTune: %s: %s", _title(values), outcome)
        if progress.is_stopped:
            break
    return trials


def _distance(best: Trial, luck: float, more_rows: float) -> float:
    """As far as the trial went before it had only luck left to gain, and further for more rows."""
    history = best.progress.validation
    rounds = next(rounds for rounds, metric in enumerate(history) if abs(metric - best.metric) <= luck / 2)
    distance = max(rounds, 1) * best.step_size * 1.15 * math.sqrt(more_rows)
    was_improving = rounds + best.progress.stopping.patience >= best.progress.stopping.rounds
    return distance * (1.5 if was_improving else 1)


def _length(distance: float, best: Trial, settings: Settings) -> Values:
    """That distance in small steps, as far as the user's settings allow."""
    if step_size := _given_step_size(settings):
        return {"rounds": math.ceil(distance / step_size)} if "rounds" in settings.tuned else {}
    if "rounds" not in settings.tuned:
        step_size = min(distance / max(settings.rounds, 1), max(best.step_size, _LARGEST_STEP_SIZE))
        return {"step_size": defaults.rounded_step(step_size)}
    rounds = min(max(math.ceil(distance / _STEP_SIZE), _FEWEST_ROUNDS), _MOST_ROUNDS)
    return {"rounds": rounds, "step_size": defaults.rounded_step(min(distance / rounds, _LARGEST_STEP_SIZE))}


def _given_step_size(settings: Settings) -> float | None:
    return settings.step_size or (settings.initial.step_size if settings.initial else None)


def _as_params(values: Values) -> Values:
    return {TUNED[name]: value for name, value in values.items()}


def _title(values: Values) -> str:
    return ", ".join(f"{name}={value}" for name, value in _as_params(values).items()) or "your Params"


def _watcher(
    title: str, progress: Progress, is_over: threading.Event, deadline: float
) -> Callable[[object], None]:
    last_line, supervise = time.monotonic(), Supervisor(progress, deadline)

    def watch(_: object) -> None:
        nonlocal last_line
        if is_over.is_set():
            raise InterruptedError
        supervise()
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            logger.info(
                "autoTune: %s: round %d of at most %d", title, progress.rounds, progress.stopping.rounds
            )
            last_line = time.monotonic()

    return watch
