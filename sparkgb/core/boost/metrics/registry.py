"""The metrics by name."""

import re
from contextlib import suppress

from sparkgb.core.base.errors import InputError
from sparkgb.core.boost.metrics.curves import AreaUnderCurve, AveragePrecision
from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.boost.metrics.pointwise import (
    ErrorRate,
    MeanAbsoluteError,
    MeanLoss,
    MeanPercentageError,
    RootMeanSquaredError,
)
from sparkgb.core.boost.metrics.ranked import MeanAveragePrecision, Ndcg

METRICS: dict[str, type[Metric]] = {
    kind.name: kind
    for kind in (
        MeanLoss,
        RootMeanSquaredError,
        MeanAbsoluteError,
        MeanPercentageError,
        ErrorRate,
        AreaUnderCurve,
        AveragePrecision,
        Ndcg,
        MeanAveragePrecision,
    )
}


def metric_for(name: str, task: str, param: str = "metric") -> tuple[type[Metric], int]:
    """As `metric_named`, for a user's `param`."""
    with suppress(KeyError, TypeError):
        if task in (found := metric_named(name))[0].tasks:
            return found
    suitable = ", ".join(own for own, kind in METRICS.items() if task in kind.tasks)
    raise InputError(f"{param} must be one of {suitable} here, not {name!r}")


def metric_named(name: str) -> tuple[type[Metric], int]:
    """The kind and its cutoff, for a name such as "auc" or "ndcg@10". Raises KeyError for any other."""
    if found := re.fullmatch(r"(\w+@)([1-9][0-9]{0,8})", name):
        return METRICS[found[1] + "K"], int(found[2])
    return METRICS[name], 0
