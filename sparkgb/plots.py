"""Pictures of a model. Each function returns a matplotlib Figure; install the `plot` extra for them.

Where one takes `data`, that is a Spark DataFrame, of which a sample comes to the driver, or anything that
`Booster.predict` takes.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputError
from sparkgb.core.data import tables
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import Features, Sparse, Text
from sparkgb.core.data.raw_blocks import read_features
from sparkgb.core.data.schema import DATE, TIMESTAMP
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.shap import Explainer
from sparkgb.ml.model import TreeModel
from sparkgb.ml.views import condition, standing_alone

_MOST_CATEGORIES = 20


def learning_curve(model: TreeModel) -> Figure:
    """The training loss, and the validation metric if there is one, by round."""
    summary = model.summary
    asked = model.getOrDefault("evalMetric") if summary.validationHistory else "loss"
    metric = asked if isinstance(asked, str) else asked[0]
    figure, axes = _figure(4)
    axes.plot(summary.objectiveHistory, label="training loss")
    axes.set(xlabel="round", ylabel=f"{model.booster.loss['name']} loss", title="Learning curve")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if summary.validationHistory:
        other = axes if metric == "loss" else axes.twinx()
        other.plot(summary.validationHistory, color="C1", label=f"validation {metric}")
        other.axvline(summary.bestIteration, color="grey", linestyle=":", label="best round")
        if other is not axes:
            other.set_ylabel(metric)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def importances(model: TreeModel, kind: str = "gain", top: int = 20) -> Figure:
    """The features with the greatest share of all splits' "gain" or "count"."""
    shares = list(model.importances(kind).items())[:top][::-1]
    figure, axes = _figure(1.5 + 0.25 * len(shares))
    axes.barh(range(len(shares)), [share for _, share in shares])
    axes.set_yticks(range(len(shares)), [_label(name) for name, _ in shares])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=f"share of the {kind}", title="Feature importance")
    return figure


def shap_summary(
    model: TreeModel, data: Any, label: Label | None = None, top: int = 15, rows: int = 1000
) -> Figure:
    """A dot for each row and feature, at its SHAP value. With many classes, `label` picks one."""
    booster, features = model.booster, _sample(model, data, rows)
    place, explainer = _class_place(booster, label), Explainer(booster.trees, booster.predictor)
    used, batches = explainer.used, explainer.batches(features, None)
    values = np.concatenate([batch[:, min(place, len(booster.start) - 1), :-1] for batch in batches])
    values *= -1 if booster.classes and booster.link == "logit" and place == 0 else 1
    shown = np.argsort(np.abs(values).mean(axis=0), kind="stable")[-top:]
    figure, axes = _figure(1.5 + 0.35 * len(shown))
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, features.rows)
    for height, column in enumerate(shown):
        numbers = features.columns(used[[column]])[0]
        is_known = ~np.isnan(numbers) & (used[column] not in features.text)
        ordered = np.sort(numbers[is_known])
        rank = sum(np.searchsorted(ordered, numbers[is_known], side) for side in ("left", "right")) / max(
            2 * len(ordered), 1
        )
        axes.scatter(values[~is_known, column], height + jitter[~is_known], s=6, color="darkgrey")
        axes.scatter(
            values[is_known, column], height + jitter[is_known], s=6, c=rank, cmap="viridis", vmin=0, vmax=1
        )
    axes.axvline(0, color="grey", linewidth=0.5)
    axes.set_yticks(range(len(shown)), [_label(booster.schema.name(feature)) for feature in used[shown]])
    axes.set(xlabel=f"change in the raw score{_for_class(booster, place)}", title="SHAP values")
    scale = figure.colorbar(
        plt.cm.ScalarMappable(cmap="viridis"), ax=axes, label="value (grey: none or text)"
    )
    scale.set_ticks([0, 1], labels=["low", "high"])
    return figure


def partial_dependence(
    model: TreeModel,
    data: Any,
    feature: str | int,
    label: Label | None = None,
    points: int = 50,
    rows: int = 1000,
) -> Figure:
    """The mean prediction, without any offset, when one feature is set to each of its values in turn."""
    booster, features = model.booster, _sample(model, data, rows)
    index, place = booster.schema.index(feature, "feature"), _class_place(booster, label)
    name, effect = (
        _label(booster.schema.name(index)),
        f"mean probability{_for_class(booster, place)}" if booster.classes else "mean prediction",
    )

    def mean(changed: Features) -> float:
        scores = booster.predictor.scores(changed)
        return (
            booster.readout.probabilities(scores)[place]
            if booster.classes
            else booster.readout.values(scores)
        ).mean()

    figure, axes = _figure(4.5)
    axes.set_title("Partial dependence")
    if index in features.text:
        codes, words = features.text[index]
        common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_CATEGORIES]
        texts = ({**features.text, index: Text(np.full(features.rows, code), words)} for code in common)
        found = sorted(
            zip(
                (mean(replace(features, text=text)) for text in texts),
                words.take(common).to_pylist(),
                strict=True,
            )
        )
        axes.plot([value for value, _ in found], range(len(found)), "o")
        axes.set_yticks(range(len(found)), [_label(word) for _, word in found])
        axes.set(xlabel=effect, ylabel=name)
        return figure
    numbers = features.columns(np.array([index]))[0]
    if not np.isfinite(numbers).any():
        raise InputError(f"feature {feature!r} has no finite value in the data")
    grid = np.unique(
        np.quantile(numbers[np.isfinite(numbers)], np.linspace(0.01, 0.99, points), method="nearest")
    )
    is_time = booster.schema.kinds and booster.schema.kinds[index] in (DATE, TIMESTAMP)
    axes.plot(
        grid.astype("datetime64[s]") if is_time else grid,
        [mean(_with_number(features, index, x)) for x in grid],
        ".-",
    )
    axes.set(xlabel=name, ylabel=effect)
    return figure


def tree(model: TreeModel, index: int = 0, depth: int = 4) -> Figure:
    """One tree from left to right, down to `depth`."""
    if not -model.getNumTrees <= index < model.getNumTrees:
        raise InputError(f"index is {index}, but the model has {model.getNumTrees} trees")
    shown, booster = standing_alone(model.booster, index), model.booster
    levels, left = min(shown.depth, depth), shown.left
    figure, axes = _figure(4, width=2 + 2.4 * levels)
    leaves = 0

    def draw(node: int, level: int) -> float:
        nonlocal leaves
        if shown.feature[node] < 0 or level == levels:
            height, leaves = float(leaves), leaves + 1
            values = [f"{value:.3g}" for value in shown.value[node][:4]] + ["..."] * (
                shown.value.shape[1] > 4
            )
            text, colour = (", ".join(values), "#fde9c9") if shown.feature[node] < 0 else ("...", "white")
        else:
            heights = [draw(left[node] + turn, level + 1) for turn in range(2)]
            name = booster.split_name(int(shown.feature[node]), booster.schema.name)
            height, text, colour = sum(heights) / 2, _label(name, 28), "#d9e8f5"
            for turn, end in enumerate(heights):
                axes.plot([level, level, level + 1], [height, end, end], color="grey", linewidth=0.8)
                axes.text(
                    level + 0.03,
                    end - 0.06,
                    _label(condition(shown, node, turn == 0, most_words=2), 28),
                    fontsize=7,
                )
        axes.text(
            level,
            height,
            text,
            ha="center",
            va="center",
            fontsize=8,
            bbox={"boxstyle": "round", "fc": colour, "ec": "grey"},
        )
        return height

    draw(0, 0)
    figure.set_figheight(1 + 0.55 * leaves)
    axes.set(
        xlim=(-0.4, levels + 0.4),
        ylim=(leaves - 0.5, -0.7),
        title=f"Tree {index} (weight {model.treeWeights[index]:.3g})",
    )
    axes.axis("off")
    return figure


def _figure(height: float, width: float = 7) -> tuple[Figure, Axes]:
    figure, axes = plt.subplots(figsize=(width, height), layout="constrained")
    plt.close(figure)  # a notebook shows the result of a cell, and would show an open figure a second time
    return figure, axes


def _label(text: str, longest: int = 40) -> str:
    """Between two dollar signs, matplotlib would read a user's text as a formula."""
    return (text if len(text) <= longest else text[: longest - 3] + "...").replace("$", r"\$")


def _sample(model: TreeModel, data: Any, rows: int) -> Features:
    schema = model.booster.schema
    if hasattr(data, "sparkSession"):
        inputs, source = model._inputs(data, with_offset=False)
        sample = (
            data.select(*(value.alias(name) for name, value in inputs.items()))
            .orderBy(F.rand(0))
            .limit(rows)
            .collect()
        )
        if sample:
            types = {"size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
            return read_features(
                {name: pa.array([row[name] for row in sample], types.get(name)) for name in inputs}, source
            )
    elif (features := tables.read(tables.with_names(data, schema), schema).features).rows:
        return features.take(np.random.default_rng(0).permutation(features.rows)[:rows])
    raise InputError("data has no rows")


def _class_place(booster: Booster, label: Label | None) -> int:
    """Among the classes that have scores; the last if none is named."""
    classes = booster.class_labels
    present = [classes.labels[place] for place in classes.present] if classes else []
    if label is not None and label not in present:
        raise InputError(f"label {label!r} is not one of the model's classes")
    return max(len(present) - 1, 0) if label is None else present.index(label)


def _for_class(booster: Booster, place: int) -> str:
    classes = booster.class_labels
    return f" for class {_label(str(classes.labels[classes.present[place]]))}" if classes else ""


def _with_number(features: Features, index: int, value: float) -> Features:
    numbers = features.numbers
    if not isinstance(numbers, Sparse):
        numbers[index] = value  # the sample is our own copy
        return features
    kept = numbers.indices != index
    rows = np.append(numbers.row_of_entries()[kept], np.arange(features.rows))
    indices = np.append(numbers.indices[kept], np.full(features.rows, index, np.int32))
    order = np.lexsort((indices, rows))
    values = np.append(numbers.values[kept], np.full(features.rows, value))
    ends = np.searchsorted(rows[order], np.arange(features.rows + 1))
    return replace(features, numbers=Sparse(ends, indices[order], values[order]))
