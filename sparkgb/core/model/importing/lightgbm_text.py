"""LightGBM's model text."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkgb.core.base.documents import require
from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.data.classes import MAX_CLASSES, Label
from sparkgb.core.model.booster import LAMBDARANK, Booster
from sparkgb.core.model.importing import assembly
from sparkgb.core.model.importing.assembly import Goal, Nodes, foreign_loss, refusal
from sparkgb.core.model.readout import QUANTILE

_GOALS = {
    "regression": assembly.SQUARED,
    "regression_l1": assembly.ABSOLUTE,
    "poisson": assembly.POISSON,
    "gamma": assembly.GAMMA,
    **dict.fromkeys(["binary", "cross_entropy"], assembly.LOGISTIC),
    "multiclass": assembly.SOFTMAX,
    **dict.fromkeys(["fair", "mape", "custom"], foreign_loss()),
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads any number up to this size as 0
_IS_CATEGORICAL, _MISSING_LEFT = 1, 2  # bits of a split's decision type; the next two say what is missing
_NOTHING, _ZEROS, _NANS = range(3)
_MOST_TRUNCATION = 1000

Section = dict[str, str]


def read(
    data: bytes,
    pandas_categories: Sequence[str] | None = None,
    is_classifier: bool | None = None,
    labels: Sequence[Label] | None = None,
) -> Booster:
    """`is_classifier` and `labels` come from a scikit-learn wrapper. See from_lightgbm for the rest."""
    if data.split(maxsplit=1)[:1] != [b"tree"]:
        raise ModelFormatError("this is not the text of a LightGBM model")
    with assembly.reading("LightGBM"):
        body, end, tail = data.decode().replace("\r\n", "\n").partition("\nend of trees")
        require(end and ("\nparameters:" in tail) == ("\nend of parameters" in tail), "ending")
        header, *sections = map(_section, re.split(r"^Tree=\d+$", body, flags=re.MULTILINE))
        require(
            "tree_sizes" not in header or len(header["tree_sizes"].split()) == len(sections), "tree count"
        )
        settings = dict(re.findall(r"^\[(\w+): (.+)\]$", tail, re.MULTILINE))
        objective, *options = header.get("objective", "custom").split()
        goal = assembly.for_wrapper(_goal(objective, options, settings), objective, is_classifier)
        scores = int(header["num_tree_per_iteration"])
        require(0 < scores <= MAX_CLASSES, "number of classes")
        if scores > 1 and goal != assembly.SOFTMAX:
            raise refusal(f"a model of several classes with the objective {objective!r}")
        names = header["feature_names"].split(" ")
        require(len(names) == int(header["max_feature_idx"]) + 1, "feature names")
        codes = _codes(header, settings)
        named = _named_categories(tail, names, codes, pandas_categories)
        words = {feature: assembly.words_of(known, names[feature]) for feature, known in named.items()}
        weight = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
        if "average_output" in header and sections:  # a random forest
            weight /= len(sections) // scores
        # An ordered category is a number to LightGBM.
        trees = [_nodes(section, words).tree(weight).over_categories(words) for section in sections]
        is_unnamed = names == [f"Column_{feature}" for feature in range(len(names))]
        schema = assembly.schema_of(len(names), None if is_unnamed else names, codes, named)
        step_size = float(settings.get("learning_rate", 0))
        return assembly.assembled(schema, goal, [0.0] * scores, trees, step_size, labels)


def _section(text: str) -> Section:
    return dict(line.partition("=")[::2] for line in text.split("\n"))


def _goal(name: str, options: list[str], settings: Section) -> Goal:
    if "sqrt" in options:
        raise refusal("a model with reg_sqrt, which squares the sum of its trees")
    if name == "multiclassova":
        raise refusal("the one-vs-all objective 'multiclassova', whose probabilities do not add up to 1")
    if name == "huber":
        return Goal({"name": "huber", "delta": float(settings.get("alpha", 0.9))})
    if name == "quantile":
        return Goal({"name": QUANTILE, "quantile": float(settings.get("alpha", 0.9))})
    if name == "tweedie":
        return assembly.tweedie(float(settings.get("tweedie_variance_power", 1.5)))
    if name in ("lambdarank", "rank_xendcg"):
        truncation = int(settings.get("lambdarank_truncation_level", 30))
        return Goal({"name": LAMBDARANK, "truncation": min(truncation, _MOST_TRUNCATION)})
    if name not in _GOALS:
        raise refusal(f"LightGBM's objective {name!r}")
    return _GOALS[name]


def _codes(header: Section, settings: Section) -> dict[int, int]:
    """For each categorical feature, its greatest code in training. One that never varied has -1."""
    declared = settings.get("categorical_feature", "").split(",")
    codes = {}
    for feature, known in enumerate(header["feature_infos"].split()):
        if known != "none" and not known.startswith("["):
            codes[feature] = max(map(int, known.split(":")))
        elif known == "none" and str(feature) in declared:
            codes[feature] = -1
    return codes


def _named_categories(
    tail: str, names: list[str], codes: dict[int, int], columns: Sequence[str] | None
) -> dict[int, list[Any]]:
    """The file lists the categories of each pandas column that had some, but not which columns those were."""
    line = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    lists = (json.loads(line[1]) if line else None) or []
    features = sorted(codes) if lists else []
    if columns is not None:
        spelt = [name.replace(" ", "_") for name in columns]  # as LightGBM keeps them
        if unknown := set(spelt).difference(names):
            raise InputError(f"pandasCategories: {min(unknown)!r} is not one of the features")
        features = sorted(map(names.index, spelt))
    named = dict(zip(features, lists, strict=False))
    if len(features) != len(lists) or any(codes.get(at, -1) >= len(known) for at, known in named.items()):
        raise InputError(
            f"this LightGBM model has the categories of {len(lists)} pandas columns, but does not say of "
            "which; name all columns whose dtype was category in pandasCategories"
        )
    return named


def _nodes(tree: Section, words: dict[int, tuple[str, ...]]) -> Nodes:
    """The splits come first, and then the leaves."""
    if tree.get("is_linear", "0") != "0":
        raise refusal("linear leaves (linear_tree)")

    def numbers(key: str, dtype: type = np.float64) -> np.ndarray:
        return np.array(tree[key].split(), dtype)

    leaves = len(numbers("leaf_value"))
    require(leaves == int(tree["num_leaves"]), "number of leaves")
    splits = leaves - 1

    def of_splits(key: str, dtype: type = np.float64) -> np.ndarray:
        return np.append(numbers(key, dtype).reshape(splits) if splits else [], np.zeros(leaves)).astype(
            dtype
        )

    def of_leaves(key: str) -> np.ndarray:
        return np.append(
            np.zeros(splits), numbers(key).reshape(leaves) if tree.get(key) else np.zeros(leaves)
        )

    def children(key: str) -> list[int]:
        found = of_splits(key, np.int64)[:splits]
        return np.where(found < 0, splits + ~found, found).tolist() + [-1] * leaves

    feature, kind = of_splits("split_feature", np.int64), of_splits("decision_type", np.int64)
    threshold, is_set, missing = of_splits("threshold"), kind & _IS_CATEGORICAL > 0, kind >> 2 & 3
    if {_ZEROS, _NANS} <= set(missing[~is_set].tolist()):
        raise refusal("a tree in which zero is missing for only some of the features that have gaps")
    categories = {}
    if is_set.any():
        ends, bits = numbers("cat_boundaries", np.int64), numbers("cat_threshold", np.int64).astype("<u4")
        for node in np.flatnonzero(is_set).tolist():
            own = bits[ends[int(threshold[node])] : ends[int(threshold[node]) + 1]]
            members = np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little")).tolist()
            known = words.get(int(feature[node]))
            categories[node] = tuple(str(code) if known is None else known[code] for code in members)
    past_zeros = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, past_zeros, threshold)
    # Where nothing is missing, NaN is read as 0.
    missing_left = np.where(missing == _NOTHING, threshold >= 0, kind & _MISSING_LEFT > 0) & ~is_set
    kept = "weight" if "internal_weight" in tree else "count"  # of the hessians, which old files lack
    return Nodes(
        left=children("left_child"),
        right=children("right_child"),
        feature=feature,
        threshold=threshold,
        missing_left=missing_left,
        gain=of_splits("split_gain"),
        cover=of_splits(f"internal_{kept}") + of_leaves(f"leaf_{kept}"),
        value=of_leaves("leaf_value"),
        leaf_weight=of_leaves("leaf_count"),
        categories=categories,
        missing_range=(-_ZERO, _ZERO) if _ZEROS in missing[~is_set] else None,
    )
