"""XGBoost's model files, in JSON or its binary form."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from sparkgb.core.base.documents import require
from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.data.classes import MAX_CLASSES
from sparkgb.core.data.schema import Schema
from sparkgb.core.exact import log
from sparkgb.core.model.booster import LAMBDARANK, Booster
from sparkgb.core.model.distributions import LOGLOGISTIC, LOGNORMAL
from sparkgb.core.model.importing import assembly, ubjson
from sparkgb.core.model.importing.assembly import Goal, Nodes, foreign_loss, refusal
from sparkgb.core.model.readout import QUANTILE, QUANTILES
from sparkgb.core.model.trees import Range, Tree

_GOALS = {
    **dict.fromkeys(["reg:squarederror", "reg:linear"], assembly.SQUARED),
    "reg:absoluteerror": assembly.ABSOLUTE,
    "count:poisson": assembly.POISSON,
    "reg:gamma": assembly.GAMMA,
    "binary:logistic": assembly.LOGISTIC,
    **dict.fromkeys(["multi:softprob", "multi:softmax"], assembly.SOFTMAX),
    **dict.fromkeys(["rank:ndcg", "rank:map", "rank:pairwise"], Goal({"name": LAMBDARANK, "truncation": 30})),
    **dict.fromkeys(["reg:squaredlogerror", "binary:logitraw"], foreign_loss()),
    "reg:logistic": foreign_loss("logit"),
    "survival:cox": foreign_loss("log"),
}
_NOISES = {"normal": LOGNORMAL, "logistic": LOGLOGISTIC}
_KEEPS_ANY_NAME_FROM = [3, 4]  # earlier releases take a category's length in letters for its length in bytes


def read(
    data: bytes, missing: float = math.nan, wrapper: str | None = None, step_size: float = 0.0
) -> Booster:
    """`wrapper` is the kind of scikit-learn estimator that holds the model, if the file does not say."""
    if not data.lstrip().startswith(b"{"):
        raise ModelFormatError("this is not an XGBoost model in JSON or UBJSON; save it as model.json")
    missing_range = _missing_range(missing)
    with assembly.reading("XGBoost"), np.errstate(all="ignore"):
        document = ubjson.loads(data) if ubjson.is_object(data) else json.loads(data)
        learner = document["learner"]
        booster, attributes = learner["gradient_booster"], learner.get("attributes", {})
        if booster["name"] not in ("gbtree", "dart"):
            raise refusal(f"XGBoost's booster {booster['name']!r}, which has no trees")
        model = booster.get("gbtree", booster)["model"]
        if wrapper is None and "scikit_learn" in attributes:
            wrapper = json.loads(attributes["scikit_learn"]).get("_estimator_type")
        objective = learner["objective"]
        goal = assembly.for_wrapper(
            _goal(objective), objective["name"], None if wrapper is None else wrapper == "classifier"
        )
        start = _start(learner["learner_model_param"], goal)
        schema, words = _features(learner, model, document["version"])
        weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(model["trees"])
        found = list(zip(model["trees"], model["tree_info"], _floats(weights).tolist(), strict=True))
        if (
            wrapper and "best_iteration" in attributes
        ):  # a wrapper predicts with these, and a Booster with all
            found = found[: _trees_in(model, int(attributes["best_iteration"]) + 1, len(start))]
        by_score: list[list[Tree]] = [[] for _ in start]
        for nodes, first_score, weight in found:
            tree = _nodes(nodes, words, missing_range).tree(weight)
            for score, part in enumerate(_one_for_each_output(tree), first_score):
                by_score[score].append(part)
        order = np.argsort(_quantiles(objective)) if goal.loss["name"] == QUANTILES else range(len(start))
        trees = chain.from_iterable(zip(*(by_score[score] for score in order), strict=True))
        return assembly.assembled(schema, goal, [start[score] for score in order], list(trees), step_size)


def step_size_in(config: str) -> float:
    """From `Booster.save_config()`, since a model's file lacks it. It is 0 if it is not there."""
    booster = json.loads(config)["learner"]["gradient_booster"]
    return _as_typed(booster.get("gbtree", booster).get("tree_train_param", {}).get("eta", 0))


def _floats(values: Any) -> np.ndarray:
    """The float32 numbers that the file's digits stand for, as doubles."""
    return np.array(values, np.float32).astype(np.float64)


def _as_typed(setting: Any) -> float:
    """0.3 for "0.300000012"."""
    return float(str(np.float32(setting)))


def _listed(text: str) -> list[float]:
    return [_as_typed(part) for part in text.strip("[]()").split(",") if part.strip()]


def _last_below(limits: np.ndarray) -> np.ndarray:
    """For each float32 limit, the greatest double that is less than it once it is rounded to float32."""
    beside = np.array([np.nextafter(limits, np.float32(-np.inf)), limits], np.float64)
    middle = beside.clip(-(2.0**128), 2.0**128).mean(axis=0)  # infinity rounds as if it stood there
    return np.where(middle.astype(np.float32) < limits, middle, np.nextafter(middle, -np.inf))


def _missing_range(missing: float) -> Range | None:
    if math.isnan(missing):
        return None
    if abs(missing) > float(np.finfo(np.float32).max):
        raise InputError(f"missing must be NaN or a finite float32, not {missing}")
    with np.errstate(over="ignore"):
        value = np.float32(missing)
        below, last = _last_below(np.array([value, np.nextafter(value, np.float32(np.inf))])).tolist()
    return math.nextafter(below, math.inf), last


def _quantiles(objective: dict[str, Any]) -> list[float]:
    return _listed(objective["quantile_loss_param"]["quantile_alpha"])


def _goal(objective: dict[str, Any]) -> Goal:
    name = objective["name"]
    if name == "reg:pseudohubererror":
        slope = objective.get("pseudo_huber_param", {}).get("huber_slope", 1)
        return Goal({"name": "huber", "delta": _as_typed(slope)})
    if name == "reg:tweedie":
        return assembly.tweedie(_as_typed(objective["tweedie_regression_param"]["tweedie_variance_power"]))
    if name == "reg:quantileerror":
        levels = sorted(_quantiles(objective))
        if len(levels) == 1:
            return Goal({"name": QUANTILE, "quantile": levels[0]})
        return Goal({"name": QUANTILES, "probabilities": levels})
    if name == "survival:aft":
        settings = objective["aft_loss_param"]
        if (noise := _NOISES.get(settings["aft_loss_distribution"])) is None:
            return foreign_loss("log")  # under "extreme", what XGBoost predicts is not the median time
        return Goal({"name": noise, "scale": _as_typed(settings["aft_loss_distribution_scale"])}, "log")
    if name not in _GOALS:
        raise refusal(f"XGBoost's objective {name!r}")
    return _GOALS[name]


def _start(settings: dict[str, Any], goal: Goal) -> list[float]:
    """The file has it on the scale of the predictions, except for softmax."""
    targets, classes = int(settings.get("num_target", 1)), int(settings["num_class"])
    if targets > max(len(goal.loss.get("probabilities", ())), 1):
        raise refusal(f"a multi-target model, which has {targets} labels for each row")
    if classes > 1 and goal != assembly.SOFTMAX:
        raise refusal("a model with num_class whose objective is not multi:softprob or multi:softmax")
    require(classes <= MAX_CLASSES, "number of classes")
    base = np.broadcast_to(np.array(_listed(settings["base_score"]), np.float32), max(targets, classes))
    if goal.link == "logit":
        return (-log(_floats(1 / base - 1))).tolist()
    return (log(_floats(base)) if goal.link == "log" else _floats(base)).tolist()


def _trees_in(model: dict[str, Any], rounds: int, scores: int) -> int:
    if "iteration_indptr" in model:
        return model["iteration_indptr"][: rounds + 1][-1]
    return rounds * scores * int(model["gbtree_model_param"].get("num_parallel_tree", 1))


def _features(
    learner: dict[str, Any], model: dict[str, Any], version: list[int]
) -> tuple[Schema, dict[int, tuple[str, ...]]]:
    """The schema, and by feature the categories that the codes stand for, where the file has them."""
    coded = {feature for feature, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in model["trees"]:
        coded.update(tree["split_indices"][node] for node in tree.get("categories_nodes", ()))
    named = {
        feature: _categories(known, learner["feature_names"][feature], version)
        for feature, known in enumerate(model.get("cats", {}).get("enc", ()))
        if known["values"] or known.get("offsets")
    }
    width = int(learner["learner_model_param"]["num_feature"])
    schema = assembly.schema_of(width, learner.get("feature_names"), coded, named)
    return schema, {at: assembly.words_of(known, schema.name(at)) for at, known in named.items()}


def _categories(known: dict[str, Any], feature: str, version: list[int]) -> list[Any]:
    if "offsets" not in known:
        return known["values"]
    letters = bytes(value % 256 for value in known["values"])
    if letters.isascii() or version >= _KEEPS_ANY_NAME_FROM:
        with suppress(UnicodeDecodeError):
            return [letters[start:stop].decode() for start, stop in pairwise(known["offsets"])]
    raise refusal(
        f"the categories of {feature!r}, since XGBoost before 3.4 can garble names that are not ASCII",
        "train with a later release",
    )


def _nodes(tree: dict[str, Any], words: dict[int, tuple[str, ...]], missing: Range | None) -> Nodes:
    left, right, feature = tree["left_children"], tree["right_children"], tree["split_indices"]
    value = _floats(tree["split_conditions"])
    if (outputs := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        value = _floats(tree.get("leaf_weights") or tree["base_weights"]).reshape(-1, outputs)
        if "leaf_weights" in tree:  # a leaf's right child is then its place among them
            value = value[np.where(np.array(left) < 0, right, 0)]
    categories, with_missing = {}, set()
    sets = (tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    for node, first, size in zip(*sets, strict=True):
        # The listed codes go right, and all others left, wherever missing values go.
        codes, known = set(tree["categories"][first : first + size]), words.get(feature[node])
        if not tree["default_left"][node]:
            if known is None:
                with_missing.add(node)
            else:
                codes = set(range(len(known))) - codes
        if missing and missing[0] <= (code := math.floor(missing[1])):
            codes = codes | {code} if node in with_missing else codes - {code}
        categories[node] = tuple(str(code) if known is None else known[code] for code in sorted(codes))
    return Nodes(
        left=left,
        right=right,
        feature=np.array(feature, np.int64),
        threshold=_last_below(np.array(tree["split_conditions"], np.float32)),
        missing_left=np.array(tree["default_left"], bool),
        gain=_floats(tree.get("loss_changes") or [0] * len(left)),
        cover=_floats(tree.get("sum_hessian") or _leaves_below(left, right)),
        value=value,
        categories=categories,
        with_missing=with_missing,
        missing_range=missing,
    )


def _leaves_below(left: list[int], right: list[int]) -> list[int]:
    """In place of covers, which the first trees with vector leaves lack. A child follows its parent there."""
    counts = [1] * len(left)
    for node in reversed(range(len(left))):
        if left[node] >= 0:
            counts[node] = counts[left[node]] + counts[right[node]]
    return counts


def _one_for_each_output(tree: Tree) -> Iterator[Tree]:
    """Boosting goes on with a tree for each score, and a model cannot have trees of both kinds."""
    outputs = tree.value.shape[1]
    for output in range(outputs):
        yield replace(tree, value=tree.value[:, [output]], gain=tree.gain / outputs)
