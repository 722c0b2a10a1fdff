"""What the features do to a model's predictions."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import Features, Text
from sparkgb.core.data.schema import BOOLEAN, DATE, TIMESTAMP
from sparkgb.core.data.spelling import spelt_category, spelt_values
from sparkgb.core.model.booster import Booster
from sparkgb.ml.explaining.reasons import explained_score
from sparkgb.ml.model import TreeModel
from sparkgb.ml.views import one_row
from sparkgb.plots.common import new_figure, place_of, predicted, sample, score_unit, text

_MOST_CATEGORIES = 20
_RISE, _FALL = "#d1495b", "#2e86ab"


def waterfall(
    model: TreeModel, row: Any, label: Label | None = None, top: int = 10, offset: float | None = None
) -> Figure:
    """How one row's SHAP values lead from the average to its score. `row` is as for `model.predict`."""
    booster = model.booster
    features, offsets = booster._read(
        row if hasattr(row, "columns") else one_row(row, booster.schema), offset
    )
    if features.rows != 1:
        raise InputError(f"a waterfall is for one row, not {features.rows:,}")
    scores = booster.predictor.scores(features, offsets)
    is_open = label is None and len(scores) > 1
    place = int(explained_score(booster, scores)[0]) if is_open else place_of(booster, label)
    *values, bias = _shap_values(booster, features, offsets, place)[0].tolist()
    ranked = sorted(zip(values, booster.explainer.used.tolist(), strict=True), key=lambda own: -abs(own[0]))
    steps = [(value, _described(booster, features, feature)) for value, feature in ranked[:top]]
    if rest := ranked[top:]:
        steps.append((sum(value for value, _ in rest), f"{len(rest)} more"))
    sizes, heights = np.array([value for value, _ in steps]), np.arange(len(steps)) + 1
    ends = bias + np.cumsum([0, *sizes])
    figure, axes = new_figure(2.2 + 0.36 * len(steps), width=8)
    bars = axes.barh(heights, sizes, 0.6, ends[:-1], color=[_RISE if size > 0 else _FALL for size in sizes])
    axes.bar_label(bars, [_short(size, "+") for size in sizes], padding=3, fontsize=8)
    axes.vlines(ends, np.append(0, heights), np.append(heights, len(steps) + 1), color="grey", linewidth=0.7)
    axes.plot(ends[[0, -1]], [0, len(steps) + 1], "o", color="black")
    first = f"average{' with this offset' * (offsets is not None)}: {_short(bias)}"
    axes.set_yticks(
        range(len(steps) + 2), [first, *(name for _, name in steps), f"this row: {_short(ends[-1])}"]
    )
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.invert_yaxis()
    value = _predictions(booster, scores, place)[0]
    shown = f"{value:.1%}" if booster.classes else _short(value)
    axes.set(xlabel=score_unit(model, place), title=f"Predicted {predicted(model, place)}: {shown}")
    return figure


def shap_summary(
    model: TreeModel, data: Any, label: Label | None = None, top: int = 15, rows: int = 1000
) -> Figure:
    """A dot for each row and feature, at its SHAP value. `label` picks a class or a quantile."""
    booster, features = model.booster, sample(model, data, rows)
    place, used = place_of(booster, label), booster.explainer.used
    values = _shap_values(booster, features, None, place)[:, :-1]
    shown = np.argsort(np.abs(values).mean(axis=0), kind="stable")[-top:]
    figure, axes = new_figure(1.5 + 0.35 * len(shown))
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, features.rows)
    for height, column in enumerate(shown):
        numbers = features.column(used[column])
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
    axes.set_yticks(range(len(shown)), [text(booster.schema.name(feature)) for feature in used[shown]])
    axes.set(xlabel=f"effect on the {score_unit(model, place)}", title="SHAP values")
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
    booster, features, schema = model.booster, sample(model, data, rows), model.booster.schema
    index, place = schema.index(feature, "feature"), place_of(booster, label)
    name, effect = text(schema.name(index)), f"mean {predicted(model, place)}"

    def mean(values: np.ndarray | Text) -> float:
        with features.replaced(index, values):
            return _predictions(booster, booster.predictor.scores(features), place).mean()

    figure, axes = new_figure(4.5)
    axes.set_title("Partial dependence")
    if index in features.text:
        codes, words = features.text[index]
        counts = np.bincount(codes[codes >= 0])
        common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_CATEGORIES)]
        found = sorted(
            (mean(Text(np.full(features.rows, code), words)), words[code].as_py()) for code in common
        )
        axes.plot([value for value, _ in found], range(len(found)), "o")
        axes.set_yticks(range(len(found)), [text(spelt_category(schema, index, word)) for _, word in found])
        axes.set(xlabel=effect, ylabel=name)
        return figure
    numbers = features.column(index)
    if not np.isfinite(numbers).any():
        raise InputError(f"feature {feature!r} has no finite value in the data")
    grid = np.unique(
        np.quantile(numbers[np.isfinite(numbers)], np.linspace(0.01, 0.99, points), method="nearest")
    )
    kind = schema.kinds and schema.kinds[index]
    heights = [mean(np.full(features.rows, value)) for value in grid]
    axes.plot(grid.astype("datetime64[s]") if kind in (DATE, TIMESTAMP) else grid, heights, ".-")
    if kind == BOOLEAN:
        axes.set_xticks([0, 1], ["false", "true"])
    axes.set(xlabel=name, ylabel=effect)
    return figure


def _shap_values(booster: Booster, features: Features, offset: np.ndarray | None, place: int) -> np.ndarray:
    """As rows x (the used features, then the bias). Two classes share a score, with opposite signs."""
    own = min(place, len(booster.start) - 1)
    values = np.concatenate([batch[:, own] for batch in booster.explainer.batches(features, offset)])
    return -values if booster.classes and booster.link == "logit" and place == 0 else values


def _predictions(booster: Booster, scores: np.ndarray, place: int) -> np.ndarray:
    readout = booster.readout
    if booster.classes:
        return readout.probabilities(scores)[place]
    return readout.quantiles(scores)[place] if readout.levels else readout.values(scores)


def _described(booster: Booster, features: Features, feature: int) -> str:
    (value,) = spelt_values(booster.schema, features, feature, np.array([0]))
    if value and feature not in features.text and "." in value and ":" not in value:
        value = f"{float(value):.5g}"
    return text(booster.schema.name(feature), 24) + (
        " is missing" if value is None else f" = {text(value, 24)}"
    )


def _short(number: float, sign: str = "") -> str:
    return f"{number:{sign},.0f}" if 1000 <= abs(number) < 1e9 else f"{number:{sign}.3g}"
