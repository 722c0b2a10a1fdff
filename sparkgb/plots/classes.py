"""How well a classifier's probabilities do on labelled rows. Spark rows are summed where they are."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputError
from sparkgb.core.data import tables
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import as_text
from sparkgb.core.data.roles import LABEL, WEIGHT
from sparkgb.ml import columns
from sparkgb.ml.model import TreeModel
from sparkgb.plots.common import new_figure, place_of, predicted

_STEPS = 200  # groups of Spark rows for each unit of the log-odds


def roc(model: TreeModel, data: Any, label: Label | None = None) -> Figure:
    """The ROC curve of one class against the others."""
    place = place_of(model.booster, label)
    _, hits, misses = (own[::-1] for own in _by_probability(model, data, place))
    false, true = (np.append(0, np.cumsum(own)) / own.sum() for own in (misses, hits))
    figure, axes = _square()
    axes.plot(false, true, label=f"AUC {np.diff(false) @ (true[1:] + true[:-1]) / 2:.3f}")
    axes.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(0, 1), ylim=(0, 1))
    axes.set_title(f"ROC curve of the {predicted(model, place)}", fontsize=11, wrap=True)
    axes.legend(loc="lower right", frameon=False)
    return figure


def calibration(model: TreeModel, data: Any, label: Label | None = None, bins: int = 10) -> Figure:
    """How often a class comes true against its probability, in groups of about equal weight."""
    place = place_of(model.booster, label)
    chances, hits, misses = _by_probability(model, data, place)
    weight = hits + misses
    groups = np.unique(
        ((np.cumsum(weight) - weight / 2) / weight.sum() * bins).astype(int), return_inverse=True
    )[1]
    said, found = (np.bincount(groups, own) / np.bincount(groups, weight) for own in (chances * weight, hits))
    figure, axes = _square()
    axes.plot(said, found, "o-")
    limits = 0, min(1.08 * max(said.max(), found.max()), 1)  # a rare class would be lost in a corner
    axes.set(
        xlabel=predicted(model, place),
        ylabel="share of such rows",
        title="Calibration",
        xlim=limits,
        ylim=limits,
    )
    return figure


def _square() -> tuple[Figure, Any]:
    figure, axes = new_figure(5, width=5.2)
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _by_probability(model: TreeModel, data: Any, place: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rising probabilities of the class, and at each the weight of its own rows and of the others."""
    if (classes := model.booster.class_labels) is None:
        raise InputError("this plot is for classifiers")
    read = _summed if hasattr(data, "sparkSession") else _local
    chances, labels, weight = read(model, data, classes.present[place])
    if labels.null_count:
        raise InputError(f"label column {model.getLabelCol()!r} has a null value")
    is_own, is_kept = classes.encode(as_text(labels)) == place, weight > 0
    if len(np.unique(is_own[is_kept])) < 2:
        raise InputError(f"label column {model.getLabelCol()!r} needs rows of this class and of another")
    distinct, places = np.unique(chances[is_kept], return_inverse=True)
    hits, misses = (np.bincount(places, (weight * own)[is_kept]) for own in (is_own, ~is_own))
    return distinct, hits, misses


def _local(model: TreeModel, data: Any, column: int) -> tuple[np.ndarray, Any, np.ndarray]:
    table = tables.with_names(data, model.booster.schema)
    chances = model.booster.predict(table)[:, column]
    if (labels := tables.column_of(table, model.getLabelCol(), LABEL)) is None:
        raise InputError(f"label column {model.getLabelCol()!r} is missing")
    weight = tables.column_of(table, name, WEIGHT) if (name := model.getWeightCol()) else None
    return chances, labels, np.ones(len(chances)) if weight is None else np.asarray(weight, float)


def _summed(model: Any, frame: Any, column: int) -> tuple[np.ndarray, Any, np.ndarray]:
    inputs, _ = model._labelled_inputs(frame, model._weight_in(frame))
    chance = vector_to_array(columns.column(name := "_sparkgb_probability"))[column]
    outputs = {param: "" for param in model.params if param.doc.startswith("output column")}
    scored = model.transform(frame, outputs | {model.probabilityCol: name})
    group = F.round(F.log((chance + 1e-15) / (1 - chance + 1e-15)) * _STEPS)
    rows = scored.groupBy(group.alias("group"), inputs[LABEL].alias(LABEL)).agg(
        F.sum(inputs.get(WEIGHT, F.lit(1.0)))
    )
    groups, labels, weight = zip(*rows.collect() or [(0, None, 0)], strict=True)
    return 1 / (1 + np.exp(-np.array(groups) / _STEPS)), pa.array(labels), np.array(weight, float)
