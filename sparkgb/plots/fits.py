"""What a fit left: its learning curve, its importances and its trees."""

from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.schema import BOOLEAN, DATE, TIMESTAMP, Schema
from sparkgb.core.data.spelling import spelt_category, spelt_number
from sparkgb.ml.model import TreeModel
from sparkgb.ml.views import condition, standing_alone
from sparkgb.plots.common import new_figure, place_of, score_unit, text


def learning_curve(model: TreeModel) -> Figure:
    """The training loss, and the validation metric if there is one, by round."""
    summary = model.summary
    asked = model.getOrDefault("evalMetric") if summary.validationHistory else "loss"
    metric = asked if isinstance(asked, str) else asked[0]
    figure, axes = new_figure(4)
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


def importances(model: TreeModel, kind: str = "gain", top: int = 20, data: Any = None) -> Figure:
    """The most important features by "gain" or "count", or over Spark `data` by "shap" or "permutation"."""
    if kind == "shap":
        found, unit = model.shapImportances(data), "mean absolute SHAP value"
        unit += f" ({score_unit(model, place_of(model.booster, None))})" * (len(model.booster.start) == 1)
    elif kind == "permutation":
        found, unit = model.permutationImportances(data), "how much worse the model gets if it is shuffled"
    else:
        found, unit = model.importances(kind), f"share of the {kind}"
    shown = list(found.items())[:top][::-1]
    figure, axes = new_figure(1.5 + 0.25 * len(shown))
    axes.barh(range(len(shown)), [value for _, value in shown])
    axes.set_yticks(range(len(shown)), [text(name) for name, _ in shown])
    if kind in ("gain", "count"):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=unit, title="Feature importance")
    return figure


def tree(model: TreeModel, index: int = 0, depth: int = 4) -> Figure:
    """One tree from left to right, down to `depth`."""
    if not -model.getNumTrees <= index < model.getNumTrees:
        raise InputError(f"index is {index}, but the model has {model.getNumTrees} trees")
    shown, booster = standing_alone(model.booster, index), model.booster
    levels, left = min(shown.depth, depth), shown.left
    figure, axes = new_figure(4, width=2 + 2.4 * levels)
    leaves = 0

    def draw(node: int, level: int) -> float:
        nonlocal leaves
        if shown.feature[node] < 0 or level == levels:
            height, leaves = float(leaves), leaves + 1
            values = [f"{value:.3g}" for value in shown.value[node][:4]] + ["..."] * (
                shown.value.shape[1] > 4
            )
            words, colour = (", ".join(values), "#fde9c9") if shown.feature[node] < 0 else ("...", "white")
        else:
            heights = [draw(left[node] + turn, level + 1) for turn in range(2)]
            feature = int(shown.feature[node])
            name = booster.split_name(feature, booster.schema.name)
            spellings = [partial(spell, booster.schema, feature) for spell in (_few_words, _threshold)]
            height, words, colour = sum(heights) / 2, text(name, 28), "#d9e8f5"
            for turn, end in enumerate(heights):
                axes.plot([level, level, level + 1], [height, end, end], color="grey", linewidth=0.8)
                axes.text(
                    level + 0.03,
                    end - 0.06,
                    text(condition(shown, node, turn == 0, *spellings), 28),
                    fontsize=7,
                )
        axes.text(
            level,
            height,
            words,
            ha="center",
            va="center",
            fontsize=8,
            bbox={"boxstyle": "round", "fc": colour, "ec": "grey"},
        )
        return height

    draw(0, 0)
    place = index % len(booster.start) if booster.start[1:] else place_of(booster, None)
    unit = f": {score_unit(model, place)}" if shown.value.shape[1] == 1 else ""
    figure.set_figheight(1 + 0.55 * leaves)
    axes.set(
        xlim=(-0.4, levels + 0.4),
        ylim=(leaves - 0.5, -0.7),
        title=f"Tree {index} (weight {model.treeWeights[index]:.3g}){unit}",
    )
    axes.axis("off")
    return figure


def _few_words(schema: Schema, feature: int, words: list[str]) -> str:
    names = sorted(spelt_category(schema, feature, word) for word in words)
    return ", ".join(names if len(names) <= 2 else [*names[:2], f"{len(names) - 2} more"])


def _threshold(schema: Schema, feature: int, number: float) -> str:
    kind = schema.kinds[feature] if schema.kinds and feature < schema.width else None
    if kind in (BOOLEAN, DATE, TIMESTAMP):
        return spelt_number(schema, feature, number // 1)
    return f"{number:.6g}"
