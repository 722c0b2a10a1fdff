"""A model as JSON: see docs/formats.md. Reading checks everything that a kernel relies on."""

import json
import math
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkgb.core.base.documents import all_are, open_document, require
from sparkgb.core.base.errors import ModelFormatError
from sparkgb.core.data.classes import MAX_CLASSES, Classes
from sparkgb.core.data.features import spelling
from sparkgb.core.data.schema import KINDS, MAX_FEATURES, TEXT, Problem, Schema
from sparkgb.core.model import statistics_format
from sparkgb.core.model.calibration import Calibration, ClassCalibration, QuantileCalibration
from sparkgb.core.model.links import CLASS_LINKS, REGRESSION_LINKS
from sparkgb.core.model.readout import Readout
from sparkgb.core.model.statistics import Statistics
from sparkgb.core.model.trees import Tree

FORMAT = "sparkgb-model"
VERSION = 2


@dataclass(frozen=True, eq=False, repr=False)
class ModelData:
    """What a model's file holds."""

    schema: Schema
    class_labels: Classes | None
    loss: dict[str, Any]  # its "name" and its numbers
    link: str
    start: tuple[float, ...]  # the base score, for each score
    step_size: float
    trees: tuple[Tree, ...]  # round by round, and in a round score by score
    problem: Problem | None = None  # format version 1 did not record it
    statistics: Statistics | None = None
    start_noise: float | None = None  # the mean squared residual at the base score, if further rounds need it
    calibration: Calibration | None = None


def write(booster: ModelData) -> str:
    schema, problem = booster.schema, booster.problem
    added = {
        "version": VERSION,
        "levels": dict(sorted(schema.levels.items())),
        "ordered": schema.ordered,
        "labelLevels": schema.label_levels,
        "timeZones": dict(sorted(schema.time_zones.items())),
        "problem": problem
        and {
            "offsetCol": problem.offset_column,
            "monotone": dict(sorted(problem.monotone.items())),
            "interactions": problem.interactions,
        },
    }
    document: dict[str, Any] = _first_version(booster) | added
    if schema.is_imported:
        document["imported"] = True
    if booster.start_noise is not None:
        document["startNoise"] = booster.start_noise
    if booster.calibration:
        document["calibration"] = booster.calibration._asdict()
    if booster.statistics:
        document["statistics"] = statistics_format.write(booster.statistics)
    for tree, written in zip(booster.trees, document["trees"], strict=True):
        if tree.leaf_weight is not None:
            written["leafWeight"] = tree.leaf_weight[tree.feature < 0].tolist()
        if tree.next_share < 1:
            written["nextShare"] = tree.next_share
    return _to_text(document)


def write_first_version(booster: ModelData) -> str:
    """The same text in every release, by which a checkpoint knows its initialModel."""
    return _to_text(_first_version(booster))


def _to_text(document: dict[str, Any]) -> str:
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def _first_version(booster: ModelData) -> dict[str, Any]:
    used: dict[int, set[str]] = {}
    for tree in booster.trees:
        for node, words in tree.categories.items():
            used.setdefault(int(tree.feature[node]), set()).update(words)
    codes = {
        feature: {word: code for code, word in enumerate(sorted(used[feature]))} for feature in sorted(used)
    }
    schema, classes = booster.schema, booster.class_labels
    return {
        "format": FORMAT,
        "version": 1,
        "features": {
            "count": schema.width,
            "names": schema.names,
            "kinds": schema.kinds,
            "categorical": schema.categorical,
        },
        "classes": classes and {"labels": classes.labels, "present": classes.present},
        "loss": booster.loss,
        "link": booster.link,
        "start": booster.start,
        "stepSize": float(booster.step_size),
        "categories": {feature: list(words) for feature, words in codes.items()},
        "trees": [_write_tree(tree, codes) for tree in booster.trees],
    }


def _write_tree(tree: Tree, codes: dict[int, dict[str, int]]) -> dict[str, Any]:
    is_split = tree.feature >= 0
    tests: list[Any] = [None if value == math.inf else value for value in tree.threshold.tolist()]
    for node, words in tree.categories.items():
        tests[node] = sorted(map(codes[int(tree.feature[node])].__getitem__, words))
    rules = zip(("missingRange", "withMissing"), (tree.missing_range, tree.with_missing), strict=True)
    return {
        "weight": float(tree.weight),
        "feature": tree.feature.tolist(),
        "cover": tree.cover.tolist(),
        "test": [tests[node] for node in np.flatnonzero(is_split)],
        "missingLeft": tree.missing_left[is_split].astype(int).tolist(),
        "gain": tree.gain[is_split].tolist(),
        "value": tree.value[~is_split].reshape(-1).tolist(),
        **{key: rule for key, rule in rules if rule},
    }


def read(text: str) -> dict[str, Any]:
    """The fields of a Booster."""
    document = open_document(text, FORMAT, VERSION, "model")
    try:
        return _read(document)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ModelFormatError(f"the model is damaged: {cause}") from None


def _numbers(values: Any, size: int, what: str) -> np.ndarray:
    require(all_are(values, int, float) and len(values) == size, what)
    array = np.array(values, np.float64)
    require(np.isfinite(array).all(), what)
    return array


def _places(values: Any, stop: int, what: str) -> tuple[int, ...]:
    require(all_are(values, int) and values == sorted(set(values)), what)
    require(not values or (values[0] >= 0 and values[-1] < stop), what)
    return tuple(values)


def _read(document: dict[str, Any]) -> dict[str, Any]:
    schema, classes = _read_schema(document), _read_classes(document["classes"])
    link, loss, problem = document["link"], document["loss"], None
    if document["version"] > 1:
        schema = _with_metadata(schema, document)
        problem = _read_problem(document["problem"], schema)
    require(link in (CLASS_LINKS if classes else REGRESSION_LINKS), "link")
    levels = _check_loss(Readout(link, loss))
    require(not classes or link != "logit" or len(classes.present) == 2, "classes")
    scores = len(classes.present) if classes and link != "logit" else max(levels, 1)
    start = _numbers(document["start"], scores, "start")
    words = {int(feature): known for feature, known in document["categories"].items()}
    require(
        all(all_are(known, str) and len(set(known)) == len(known) for known in words.values()), "categories"
    )
    for feature in words if document["version"] == 1 else ():
        if not schema.kinds or schema.kinds[feature] != TEXT:  # float32 values had all a double's digits
            words[feature] = [spelling(float(word)) if "." in word else word for word in words[feature]]
    require(isinstance(document["trees"], list), "trees")
    outputs = _outputs_of(document["trees"][0]) if document["trees"] else scores
    require(outputs in (1, scores) and len(document["trees"]) % (scores // outputs) == 0, "number of trees")
    (step_size,) = _numbers([document["stepSize"]], 1, "stepSize").tolist()
    require(step_size > 0, "stepSize")
    statistics = statistics_format.read(document["statistics"], schema) if "statistics" in document else None
    features = schema.width + (len(statistics.sources) if statistics else 0)
    return {
        "statistics": statistics,
        "start_noise": _numbers([document["startNoise"]], 1, "startNoise").item()
        if "startNoise" in document
        else None,
        "calibration": _read_calibration(document.get("calibration"), classes, levels),
        "schema": schema,
        "class_labels": classes,
        "loss": loss,
        "link": link,
        "start": tuple(start.tolist()),
        "step_size": step_size,
        "problem": problem,
        "trees": tuple(_read_tree(tree, schema, features, words, outputs) for tree in document["trees"]),
    }


def _check_loss(readout: Readout) -> int:
    """It returns the number of quantiles."""
    loss, levels = readout.loss, list(readout.levels)
    require(isinstance(loss["name"], str), "loss")
    numbers = [value for key, value in loss.items() if key not in ("name", "probabilities")] + levels
    _numbers(numbers, len(numbers), "loss")
    require(levels == sorted(set(levels)) and all(0 < level < 1 for level in levels), "quantiles")
    require(not levels or readout.link == "identity", "link")
    require(not readout.is_survival or (loss["scale"] > 0 and readout.link == "log"), "scale")
    return len(levels)


def _read_calibration(
    found: dict[str, Any] | None, classes: Classes | None, levels: int
) -> Calibration | None:
    if found is None:
        return None
    shifts = tuple(
        _numbers(found["shifts"], len(classes.present) if classes else levels, "calibration").tolist()
    )
    if classes:
        return ClassCalibration(_numbers([found["slope"]], 1, "calibration").item(), shifts)
    places = _numbers(found["places"], levels, "calibration")
    require(levels and (places >= 0).all() and (places <= levels - 1).all(), "calibration")
    return QuantileCalibration(tuple(places.tolist()), shifts)


def _read_schema(document: dict[str, Any]) -> Schema:
    features, is_imported = document["features"], bool(document.get("imported"))
    width, names, kinds = features["count"], features["names"], features["kinds"]
    require(type(width) is int and 0 < width <= MAX_FEATURES, "number of features")
    require(names is None or (all_are(names, str) and len(names) == width), "feature names")
    require(kinds is None or (names and len(kinds) == width and set(kinds) <= set(KINDS)), "feature kinds")
    categorical = _places(features["categorical"], width, "categorical features")
    return Schema(width, names and tuple(names), kinds and tuple(kinds), categorical, is_imported=is_imported)


def _by_feature(values: dict[str, Any], width: int, what: str) -> dict[int, Any]:
    return dict(zip(_places(list(map(int, values.keys())), width, what), values.values(), strict=True))


def _with_metadata(schema: Schema, document: dict[str, Any]) -> Schema:
    levels = _by_feature(document["levels"], schema.width, "levels")
    require(all(all_are(known, str) for known in [*levels.values(), document["labelLevels"]]), "levels")
    require(levels.keys() <= set(schema.categorical), "levels")
    zones = _by_feature(document["timeZones"], schema.width, "time zones")
    require(all_are(list(zones.values()), str), "time zones")
    return replace(
        schema,
        levels={feature: tuple(known) for feature, known in levels.items()},
        ordered=_places(document["ordered"], schema.width, "ordered features"),
        label_levels=tuple(document["labelLevels"]),
        time_zones=zones,
    )


def _read_problem(problem: dict[str, Any] | None, schema: Schema) -> Problem | None:
    if problem is None:
        return None
    require(isinstance(problem["offsetCol"], str | None), "offsetCol")
    monotone = _by_feature(problem["monotone"], schema.width, "monotone constraints")
    require(all(direction in (-1, 1) for direction in monotone.values()), "monotone constraints")
    groups = (_places(group, schema.width, "interaction constraints") for group in problem["interactions"])
    return Problem(problem["offsetCol"], monotone, tuple(groups))


def _read_classes(classes: dict[str, Any] | None) -> Classes | None:
    if classes is None:
        return None
    labels = classes["labels"]
    require(any(all_are(labels, kind) for kind in (float, str, bool)), "classes")
    require(len(set(labels)) == len(labels) <= MAX_CLASSES and classes["present"], "classes")
    return Classes(tuple(labels), _places(classes["present"], len(labels), "classes"))


def _outputs_of(tree: dict[str, Any]) -> int:
    return len(tree["value"]) // max(tree["feature"].count(-1), 1)


def _read_tree(
    tree: dict[str, Any], schema: Schema, features: int, words: dict[int, list[str]], outputs: int
) -> Tree:
    require(all_are(tree["feature"], int) and tree["feature"], "tree")
    feature = np.array(tree["feature"], np.int64)
    require(feature.min() >= -1 and feature.max() < features, "feature in a tree")
    nodes, splits = len(feature), np.flatnonzero(feature >= 0)
    # Each split must come before its children: then every node has one parent and every walk ends.
    require(nodes == 2 * len(splits) + 1 and (splits <= 2 * np.arange(len(splits))).all(), "tree shape")
    threshold, missing_left, gain = np.zeros(nodes), np.zeros(nodes, bool), np.zeros(nodes)
    categories, categorical = {}, set(schema.categorical)
    require(isinstance(tree["test"], list) and len(tree["test"]) == len(splits), "tests in a tree")
    for node, origin, test in zip(splits.tolist(), feature[splits].tolist(), tree["test"], strict=True):
        if origin in categorical:
            known = words.get(origin, [])
            categories[node] = tuple(known[code] for code in _places(test, len(known), "set of categories"))
        else:
            require(test is None or (type(test) in (int, float) and math.isfinite(test)), "threshold")
            threshold[node] = math.inf if test is None else test
    missing_left[splits] = _numbers(tree["missingLeft"], len(splits), "directions for missing values")
    gain[splits] = _numbers(tree["gain"], len(splits), "gains")
    cover = _numbers(tree["cover"], nodes, "covers")
    require((cover > 0).all() or (nodes == 1 and cover[0] == 0), "covers")
    value = np.zeros((nodes, outputs))
    value[feature < 0] = _numbers(tree["value"], (nodes - len(splits)) * outputs, "leaf values").reshape(
        -1, outputs
    )
    weight, share = _numbers([tree["weight"], tree.get("nextShare", 1)], 2, "tree weight").tolist()
    require(0 < share <= 1, "nextShare")
    leaf_weight = None
    if "leafWeight" in tree:
        leaf_weight = np.zeros(nodes)
        leaf_weight[feature < 0] = _numbers(tree["leafWeight"], nodes - len(splits), "leaf weights")
        require((leaf_weight >= 0).all(), "leaf weights")
    result = Tree(
        weight, feature, threshold, missing_left, categories, gain, cover, value, leaf_weight, share
    )
    return _with_rules(result, tree)


def _with_rules(tree: Tree, written: dict[str, Any]) -> Tree:
    with_missing = _places(written.get("withMissing", []), len(tree.feature), "withMissing")
    require(tree.categories.keys() >= set(with_missing), "withMissing")
    if "missingRange" not in written:
        return tree.with_rules(None, with_missing)
    low, high = _numbers(written["missingRange"], 2, "missingRange").tolist()
    require(-sys.float_info.max < low <= high, "missingRange")
    return tree.with_rules((low, high), with_missing)
