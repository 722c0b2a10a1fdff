"""autoTune: a few settings are tried on held-out rows, and the best is then fitted to all rows."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from sparkgb.core.boost import defaults
from sparkgb.core.boost.engine import Engine
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.metrics import METRICS
from sparkgb.core.boost.progress import Progress
from sparkgb.core.boost.settings import Settings
from sparkgb.core.data.row_keys import Dealer
from sparkgb.core.prepare.preparation import Prepared
from sparkgb.core.prepare.row_views import AllForTraining, Sampled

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

_HELD_OUT = 0.2
_FEWEST_ROWS = 200  # distinct ones
_SEARCHED_ROWS = 200_000  # of a large table, unless that is less than the next
_LEAST_SHARE = 0.1
_TRIAL = {"rounds": 120, "step_size": 0.25}
_PATIENCE = 12
_MARGIN = 0.005  # by which another setting must beat the first, since held-out rows are noisy too
_STEP_SIZE, _LARGEST_STEP_SIZE = 0.08, 0.3
_FEWEST_ROUNDS, _MOST_ROUNDS = 50, 400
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


def tune(engine: Engine, prepared: Prepared, settings: Settings) -> tuple[Prepared, Tuning]:
    """All rows as training rows, and the values for the settings that are open."""
    everything = prepared.viewed(AllForTraining()) if prepared.info.validation_rows else prepared
    searched = _searched(prepared, settings.seed)
    if searched is None:
        logger.warning("autoTune: too few rows differ from each other to hold any out, so the defaults stay")
        return everything, Tuning(0, 0, [], {})
    info = searched.info
    logger.info("autoTune: trying settings on %d rows, with %d held out", info.rows, info.validation_rows)
    usual, shallow, deep = _candidates(everything, settings)
    listed = [[usual, *[shallow] * (shallow != usual)], *[[deep]] * (deep not in (usual, shallow))]
    # Fits are made here, one after another, so that the first finds the statistics for all.
    lanes = [[(values, Fit(searched, _for_a_trial(settings, values))) for values in lane] for lane in listed]
    found = engine.side_by_side(
        [partial(_run, lane, settings.metric) for lane in lanes], lanes[0][0][1].binner
    )
    trials = [trial for lane in found for trial in lane]
    sign = -1 if METRICS[settings.metric].higher_is_better else 1
    best = min(trials, key=lambda own: sign * own.metric - _MARGIN * abs(own.metric) * (own is trials[0]))
    chosen = best.values | _length(best, settings, everything.info.rows / info.rows)
    logger.info("autoTune: fitting all rows with %s", _title(chosen))
    return everything, Tuning(info.rows, info.validation_rows, trials, chosen)


def _searched(prepared: Prepared, seed: int) -> Prepared | None:
    rows = prepared.info.rows
    share = min(max(_SEARCHED_ROWS / rows, _LEAST_SHARE), 1.0)
    if prepared.info.validation_rows:
        found = (
            prepared if share == 1 else prepared.viewed(Sampled(Dealer(uses_label=True), seed, share, 0.0))
        )
    elif prepared.repeats.can_hold_out and prepared.repeats.distinct >= _FEWEST_ROWS:
        shares = share * (1 - _HELD_OUT), share * _HELD_OUT
        found = prepared.viewed(Sampled(prepared.repeats.dealer, seed, *shares))
    else:
        return None
    if found.classes and sum(map(bool, found.class_weights(found.classes, is_validation=True))) < 2:
        return None
    return found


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
    length: Values = {name: value for name, value in _TRIAL.items() if name in settings.tuned}
    if "rounds" in length and (step_size := _given_step_size(settings)):
        length = {
            "rounds": min(math.ceil(length["rounds"] * _TRIAL["step_size"] / step_size), 10 * _MOST_ROUNDS)
        }
    return replace(settings, **values | length, patience=settings.patience or _PATIENCE)


def _run(lane: list[tuple[Values, Fit]], metric: str, engine: Engine) -> list[Trial]:
    """The later trials are given up if they fall far behind the first."""
    trials: list[Trial] = []
    for values, fit in lane:
        plan, progress = fit.begin(partial(engine.rows_at, fit.binner))
        if trials:
            better = max if progress.stopping.higher_is_better else min
            progress.stopping = progress.stopping._replace(
                pace=tuple(accumulate(trials[0].progress.validation, better))
            )
        engine.boost(fit.binner, plan, progress, _watcher(_title(values), progress))
        trials.append(Trial(values, progress, fit.chosen.step_size))
        logger.info(
            "autoTune: %s: %s %.6g in round %d of %d",
            *(_title(values), metric, trials[-1].metric, progress.best_round, progress.rounds),
        )
    return trials


def _length(best: Trial, settings: Settings, more_rows: float) -> Values:
    """As far as the trial went, and further for more rows, but in smaller steps."""
    progress = best.progress
    distance = max(progress.best_round, 1) * best.step_size * 1.15 * math.sqrt(more_rows)
    if progress.rounds >= progress.stopping.rounds:  # it was still improving
        distance *= 1.5
    if step_size := _given_step_size(settings):
        return {"rounds": math.ceil(distance / step_size)} if "rounds" in settings.tuned else {}
    rounds = settings.rounds
    if "rounds" in settings.tuned:
        rounds = min(max(math.ceil(distance / _STEP_SIZE), _FEWEST_ROUNDS), _MOST_ROUNDS)
    step_size = float(f"{min(distance / max(rounds, 1), _LARGEST_STEP_SIZE):.2g}")
    return {
        name: value
        for name, value in (("rounds", rounds), ("step_size", step_size))
        if name in settings.tuned
    }


def _given_step_size(settings: Settings) -> float | None:
    return settings.step_size or (settings.initial.step_size if settings.initial else None)


def _as_params(values: Values) -> Values:
    return {TUNED[name]: value for name, value in values.items()}


def _title(values: Values) -> str:
    return ", ".join(f"{name}={value}" for name, value in _as_params(values).items()) or "your Params"


def _watcher(title: str, progress: Progress) -> Callable[[object], None]:
    last_line = time.monotonic()

    def watch(_: object) -> None:
        nonlocal last_line
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            logger.info(
                "autoTune: %s: round %d of at most %d", title, progress.rounds, progress.stopping.rounds
            )
            last_line = time.monotonic()

    return watch
