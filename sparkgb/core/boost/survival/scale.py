"""Estimates a survival model's scale on rows that pilot fits did not see.

Trees fit their own rows too well, so a scale from those would make every interval too narrow.
"""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from sparkgb.core.boost import defaults
from sparkgb.core.boost.engine import Engine
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.losses.registry import objective_for
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.supervision import Supervisor
from sparkgb.core.boost.survival.aft import FailureTime
from sparkgb.core.boost.survival.residuals import SumResiduals
from sparkgb.core.data.raw_blocks import RawBlock
from sparkgb.core.data.roles import LABEL
from sparkgb.core.model.distributions import DISTRIBUTIONS
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.prepare.holding_out import trial_rows
from sparkgb.core.prepare.preparation import Prepared

_PARAM = "distributionScale"
_MOST_PILOTS = 4
_FEWEST_EVENTS = 10
_NEAR = 0.75  # trees that were grown for a scale that is this near do not mislead the estimate

logger = logging.getLogger("sparkgb")


def with_scale(engine: Engine, prepared: Prepared, settings: Settings, deadline: float) -> Settings:
    """Any other fit's settings stay as they are. Without a pilot, the scale is that of the times alone."""
    if settings.loss not in DISTRIBUTIONS or _PARAM in settings.loss_params or settings.initial:
        return settings
    loss = objective_for(settings, None, prepared.info, prepared.source.names[LABEL], None)
    assert isinstance(loss, FailureTime)
    scale, split = loss.without_features(prepared)[1], trial_rows(prepared, settings.seed)
    if isinstance(split, str):
        return _scaled(settings, scale)
    pilot, stops_early = settings, bool(prepared.info.validation_rows)
    if not stops_early:  # and so neither may a pilot
        chosen = defaults.for_boosting(settings, settings.step_rule, prepared.info.rows, stops_early)
        pilot = replace(settings, step_size=chosen.step_size, patience=settings.rounds)
    for _ in range(_MOST_PILOTS):
        fit = Fit(split, _scaled(pilot, scale))
        plan, progress = fit.begin(partial(engine.rows_at, fit.binner))
        engine.boost(fit.binner, plan, progress, Supervisor(progress, deadline))
        booster = fit.booster(progress) if stops_early else fit.booster_so_far(progress)
        scores = partial(_scores, booster.predictor)
        residuals = split.rows.reduce(SumResiduals(scores, split.info, of_validation=True))
        if residuals.events < _FEWEST_EVENTS:
            break
        before, scale = scale, residuals.fitted(DISTRIBUTIONS[loss.name])[1]
        logger.info("the scale is %g on %d held-out rows", scale, split.info.validation_rows)
        if scale > _NEAR * before or progress.is_stopped:
            break
    return _scaled(settings, scale)


def _scaled(settings: Settings, scale: float) -> Settings:
    return replace(settings, loss_params={**settings.loss_params, _PARAM: scale})


def _scores(predictor: Predictor, raw: RawBlock) -> np.ndarray:
    return predictor.scores(raw.features, raw.offset)
