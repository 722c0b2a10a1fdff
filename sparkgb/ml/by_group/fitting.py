"""`fitByGroup`: counts the groups' rows, and then fits each group where its size suits."""

import logging
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.raw_blocks import Source
from sparkgb.engines.compiling import compiling_ahead
from sparkgb.engines.spark.jobs import Jobs
from sparkgb.ml import columns
from sparkgb.ml.by_group.in_tasks import Group, LocalFit, Outcome, fit_in_tasks, outcome_of
from sparkgb.ml.by_group.keys import KEY, Keys
from sparkgb.ml.by_group.members import Member
from sparkgb.ml.by_group.model import GroupedModel

_ROW_ALLOWANCE = 16  # values, for what a row takes beside its features
_NAMED_FAILURES = 10

logger = logging.getLogger("sparkgb")


def fit_by_group(estimator: Any, frame: DataFrame, named: Sequence[str | Sequence[str]]) -> GroupedModel:
    keys = Keys.of(frame, _names(named))
    estimator = estimator._resolved(frame)
    estimator._check(frame)
    if estimator._optional("callbacks"):
        raise InputError("fitByGroup takes no callbacks, since its rounds run in tasks; unset them")
    spelt, options = keys.spelt(frame), estimator._options()
    rows, source, schema, label_kind = columns.for_training(frame, estimator._inputs(frame), {KEY: spelt})
    jobs = Jobs(frame.sparkSession, options.timeout)
    with compiling_ahead(frame.sparkSession):
        groups = _count(rows, source, keys, jobs)
    largest = options.memory_mb * 2**20 // 8
    small = [group for group in groups if group.size <= largest]
    logger.info("fitting %d group(s) in tasks, and %d one by one", len(small), len(groups) - len(small))
    fit = LocalFit(estimator, frame, (source, schema, label_kind))
    outcomes = fit_in_tasks(fit, rows, small, jobs) if small else {}
    for key in (group.key for group in groups if group.size > largest):
        logger.info("fitting the group %s", keys.title(keys.read(key)))
        outcomes[key] = outcome_of(estimator._fit_alone, frame.where(spelt == key))
    return _model(estimator, keys, {group.key: outcomes[group.key] for group in groups})


def _names(named: Sequence[Any]) -> tuple[str, ...]:
    names = tuple(name for own in named for name in (own if isinstance(own, list | tuple) else [own]))
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("fitByGroup needs the names of one or more group columns")
    return names


def _count(rows: DataFrame, source: Source, keys: Keys, jobs: Jobs) -> list[Group]:
    """In the order of their keys."""
    width = F.greatest(F.size("values"), F.lit(0)) if source.is_vector else F.lit(source.width)
    sizes = rows.groupBy(KEY).agg(F.count("*"), F.sum(width + _ROW_ALLOWANCE))
    groups = [Group(*row) for row in jobs.run("counting the groups", sizes.collect, may_be_slow=True)]
    if not groups:
        raise InputError("there are no rows to train on")
    for group in groups:
        keys.check_whole(group.key)
    return sorted(groups, key=lambda group: keys.read(group.key))


def _model(estimator: Any, keys: Keys, outcomes: dict[str, Outcome]) -> GroupedModel:
    members = {key: own for key, own in outcomes.items() if isinstance(own, Member)}
    failures = {key: own for key, own in outcomes.items() if isinstance(own, str)}
    named = [f"{keys.title(keys.read(key))}: {cause}" for key, cause in failures.items()]
    if not members:
        raise InputError(f"none of the {len(failures):,} group(s) could be fitted. The first is {named[0]}")
    for line in named[:_NAMED_FAILURES]:
        logger.warning("no model for the group %s", line)
    if len(named) > _NAMED_FAILURES:
        logger.warning("no model for %d more group(s); see model.failures", len(named) - _NAMED_FAILURES)
    model = GroupedModel(estimator._model_type(), keys, members, failures)
    return estimator._copyValues(model._resetUid(estimator.uid))
