"""A model as LightGBM's model text. It holds only trees, so all else is folded into them, or refused."""

import json
import math
import re
from dataclasses import replace

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.schema import BOOLEAN, Schema
from sparkgb.core.model.calibration import ClassCalibration
from sparkgb.core.model.export import formulas
from sparkgb.core.model.export.coding import Coding
from sparkgb.core.model.export.lightgbm_splits import Splits
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.trees import Tree

_OBJECTIVES = {"identity": "regression", "log": "poisson", "logit": "cross_entropy"}  # with the same link
_ABSENT = -1e30  # the score of a class that no training row has
_COUNTED = 2**30  # a tree's total weight; LightGBM weighs SHAP values by counts, which are 32-bit integers
_CATEGORICAL, _MISSING_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8  # bits of a decision_type

_Score = tuple[int | None, float, float]  # one of our scores or none, a factor for it, and a shift


def to_lightgbm(model: ModelData) -> str:
    coding, offset = Coding(model), formulas.offset_column(model)
    splits = Splits(model, coding)
    objective, scores = _scores(model)
    by_score, rounds = coding.trees, []
    for score, factor, shift in scores:
        trees = [_lone_leaf()] * len(by_score[0]) if score is None else by_score[score]
        start = shift + (0.0 if score is None else factor * model.start[score])
        own = [
            _tree(tree, factor * tree.value[:, 0] + (0.0 if number else start), splits)
            for number, tree in enumerate(trees or [_lone_leaf()])
        ]
        rounds.append([*own, _offset_tree(model.schema.width, factor)] if offset else own)
    in_order = (fields for one_round in zip(*rounds, strict=True) for fields in one_round)
    texts = [_lines({"Tree": number, **fields}) + "\n\n" for number, fields in enumerate(in_order)]
    names = [*map(model.schema.name, range(model.schema.width)), *([offset] if offset else [])]
    categories = _pandas_categories(model.schema, splits)
    codes = {feature: ":".join(map(str, range(-1, len(own)))) for feature, own in categories.items()}
    header = {
        "version": "v4",
        "num_class": len(scores),
        "num_tree_per_iteration": len(scores),
        "label_index": 0,
        "max_feature_idx": len(names) - 1,
        **({"objective": objective} if objective else {}),
        # LightGBM splits this line at spaces, and puts the names into its JSON without escaping them.
        "feature_names": [re.sub(r'[\s"\\\x00-\x1f]', "_", name) or "_" for name in names],
        "feature_infos": [codes.get(feature, "none") for feature in range(len(names))],
        "tree_sizes": list(map(len, texts)),
    }
    listed = json.dumps(list(categories.values()) or None)
    return f"tree\n{_lines(header)}\n{''.join(texts)}end of trees\n\npandas_categorical:{listed}\n"


def _scores(model: ModelData) -> tuple[str | None, list[_Score]]:
    """LightGBM's objective and its scores."""
    classes, calibration = model.class_labels, model.calibration
    if classes is None:
        if len(model.start) > 1:
            raise InputError(
                "LightGBM cannot sort several quantiles so that they never cross; "
                "unset quantileProbabilities, and fit a model for each quantile"
            )
        objective = "lambdarank" if model.loss["name"] == "lambdarank" else _OBJECTIVES[model.link]
        return objective, [(0, 1.0, calibration.shifts[0] if calibration else 0.0)]
    slope, shifts = (
        calibration if isinstance(calibration, ClassCalibration) else (1.0, [0.0] * len(classes.present))
    )
    if model.link == "logit" and len(classes.labels) == 2:
        return "binary sigmoid:1", [(0, slope, shifts[1] - shifts[0])]
    objective, absent = f"multiclass num_class:{len(classes.labels)}", _ABSENT
    margins = [(0, -0.5), (0, 0.5)] if model.link == "logit" else [(own, 1.0) for own in range(len(shifts))]
    if model.link == "shares":
        slope, absent = 1 / _total_share(model), 0.0
    present: dict[int, _Score] = {
        place: (score, slope * factor, shift)
        for place, (score, factor), shift in zip(classes.present, margins, shifts, strict=True)
    }
    scores = [present.get(place, (None, 0.0, absent)) for place in range(len(classes.labels))]
    return None if model.link == "shares" else objective, scores


def _total_share(model: ModelData) -> float:
    """What a forest's scores add up to. If that is the same for all rows, they need no link."""
    if model.calibration:
        raise InputError(
            "LightGBM cannot hold a forest's calibration, which takes the logs of the shares; "
            "export the model from before calibrate"
        )
    sums = [tree.weight * tree.value[tree.feature < 0].sum(axis=1) for tree in model.trees]
    total = math.fsum([*model.start, *(own[0] for own in sums)])
    if not math.fsum(np.ptp(own) for own in sums) < 1e-10 * total:
        raise InputError("LightGBM cannot hold this forest, whose leaves' shares have different sums")
    return total


def _lone_leaf() -> Tree:
    return Tree(
        1.0, np.full(1, -1), np.zeros(1), np.zeros(1, bool), {}, np.zeros(1), np.ones(1), np.zeros((1, 1))
    )


def _tree(tree: Tree, values: np.ndarray, splits: Splits) -> dict:
    is_leaf, weights = tree.feature < 0, tree.node_weights
    is_split = ~is_leaf
    if weights[0] > _COUNTED or (weights % 1).any():
        weights = weights * (_COUNTED / weights[0])
    counts = replace(tree, leaf_weight=np.maximum(weights.round(), 1) * is_leaf).node_weights.astype(np.int64)
    places = np.where(is_leaf, -np.cumsum(is_leaf, dtype=np.int64), np.cumsum(is_split) - 1)
    feature, threshold, left = tree.feature.copy(), tree.threshold.astype(object), tree.left
    right, decision = left + is_split, _NAN_IS_MISSING + _MISSING_LEFT * tree.missing_left
    for node in np.flatnonzero(np.isin(feature, list(splits.zeroed))).tolist():
        feature[node] = splits.zeroed[feature[node]]
        decision[node] += _ZERO_IS_MISSING - _NAN_IS_MISSING
    sets = splits.sets_of(tree)
    for place, (node, own) in enumerate(sets.items()):
        feature[node], threshold[node], decision[node] = own.feature, place, _CATEGORICAL + _NAN_IS_MISSING
        if own.is_swapped:
            left[node], right[node] = right[node], left[node]
    fields = {
        "num_leaves": is_leaf.sum(),
        "num_cat": len(sets),
        "split_feature": feature[is_split],
        "split_gain": tree.gain[is_split],
        "threshold": threshold[is_split],
        "decision_type": decision[is_split],
        "left_child": places[left[is_split]],
        "right_child": places[right[is_split]],
        "leaf_value": values[is_leaf],
        "leaf_weight": tree.cover[is_leaf],
        "leaf_count": counts[is_leaf],
        "internal_value": _means(tree, values, counts)[is_split],
        "internal_weight": tree.cover[is_split],
        "internal_count": counts[is_split],
    }
    if sets:
        fields["cat_boundaries"] = np.cumsum([0, *(own.length for own in sets.values())])
        fields["cat_threshold"] = [own.bits for own in sets.values()]
    return fields | {"is_linear": 0, "shrinkage": 1}


def _means(tree: Tree, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of the leaves under each node."""
    sums = (values * counts).tolist()
    for place, node in reversed(list(enumerate(np.flatnonzero(tree.feature >= 0).tolist()))):
        sums[node] = sums[2 * place + 1] + sums[2 * place + 2]
    return np.array(sums) / counts


def _offset_tree(feature: int, factor: float) -> dict:
    """LightGBM predicts with no offset. So it is one more feature, and a linear tree adds it."""
    split = {"split_feature": feature, "split_gain": 0, "threshold": 0, "decision_type": 0}
    children = {"left_child": -1, "right_child": -2, "leaf_value": [0, 0], "leaf_count": [1, 1]}
    linear = {"is_linear": 1, "leaf_const": [0, 0], "num_features": [1, 1], "leaf_features": [feature] * 2}
    rest = {"internal_count": 2, "leaf_coeff": [factor] * 2, "shrinkage": 1}
    return {"num_leaves": 2, "num_cat": 0, **split, **children, **linear, **rest}


def _pandas_categories(schema: Schema, splits: Splits) -> dict[int, list]:
    found = {feature: splits.values.get(feature, []) for feature in schema.categorical}
    return {
        feature: list(map(bool, own)) if schema.kinds and schema.kinds[feature] == BOOLEAN else own
        for feature, own in found.items()
    }


def _lines(fields: dict) -> str:
    def spelt(value: object) -> str:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        return " ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "".join(f"{name}={spelt(value)}\n" for name, value in fields.items())
