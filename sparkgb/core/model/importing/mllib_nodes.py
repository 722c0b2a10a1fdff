"""MLlib's trees, from the records in which it saves their nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparkgb.core.data.schema import Schema
from sparkgb.core.model.booster import BAGGED_MEAN, BAGGED_SHARES, Booster
from sparkgb.core.model.importing import assembly
from sparkgb.core.model.importing.assembly import Goal, Nodes
from sparkgb.core.model.trees import Tree

Records = Sequence[dict[str, Any]]  # a tree's nodes

_GOALS = {"logistic": assembly.LOGISTIC, "squared": assembly.SQUARED, "absolute": assembly.ABSOLUTE}


def boosted(
    schema: Schema, records: Sequence[Records], weights: Sequence[float], loss: str, step_size: float
) -> Booster:
    goal = _GOALS[loss.lower()]
    factor = 2.0 if goal.has_classes else 1.0  # MLlib's sum is half the log-odds
    trees = [_nodes(own, False).tree(factor * weight) for own, weight in zip(records, weights, strict=True)]
    return assembly.assembled(_with_categories(schema, trees), goal, [0.0], trees, step_size)


def forest(schema: Schema, records: Sequence[Records], classes: int) -> Booster:
    """`classes` is 0 for regression. A single tree is a forest of one."""
    share = 1 / len(records)
    trees = [_nodes(own, bool(classes)).tree(share) for own in records]
    goal = (
        Goal({"name": BAGGED_SHARES}, "shares", True)
        if classes
        else Goal({"name": BAGGED_MEAN, "centre": 0.0})
    )
    return assembly.assembled(_with_categories(schema, trees), goal, [0.0] * max(classes, 1), trees, share)


def _with_categories(schema: Schema, trees: Sequence[Tree]) -> Schema:
    """The splits have the last word, since they are what MLlib goes by."""
    on_sets = {int(tree.feature[node]) for tree in trees for node in tree.categories}
    on_numbers = {feature for tree in trees for feature in tree.feature.tolist()} - on_sets
    categorical = sorted(on_sets.union(schema.categorical) - on_numbers)
    levels = {feature: known for feature, known in schema.levels.items() if feature not in on_numbers}
    return replace(schema, categorical=tuple(categorical), levels=levels)


def _nodes(records: Records, has_shares: bool) -> Nodes:
    records = sorted(records, key=lambda record: record["id"])
    splits = [record["split"] for record in records]
    threshold, missing_left, categories = np.zeros(len(records)), np.zeros(len(records), bool), {}
    for node, split in enumerate(splits):
        test, count = split["leftCategoriesOrThreshold"], split["numCategories"]
        if count > 0:
            # MLlib looks a value up in the smaller side, so NaN and unseen codes go to the larger.
            codes = set(map(int, test))
            missing_left[node] = len(codes) > count // 2
            categories[node] = tuple(
                map(str, sorted(set(range(count)) - codes if missing_left[node] else codes))
            )
        elif len(test):
            threshold[node] = float(test[0])
    # The weight of each class, or else the weight, the sum and the sum of squares.
    totals = np.array([record["impurityStats"] for record in records], np.float64)
    weight = totals.sum(axis=1) if has_shares else totals[:, 0]
    if has_shares:
        value = totals / np.where(weight > 0, weight, 1.0)[:, None]
    else:
        value = np.array([record["prediction"] for record in records], np.float64)
    return Nodes(
        left=[record["leftChild"] for record in records],
        right=[record["rightChild"] for record in records],
        feature=np.array([split["featureIndex"] for split in splits], np.int64),
        threshold=threshold,
        missing_left=missing_left,
        gain=np.array([record["gain"] for record in records], np.float64) * weight,
        cover=weight,
        value=value,
        categories=categories,
    )
