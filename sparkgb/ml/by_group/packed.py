"""A Booster as a few arrays, which are far smaller than its JSON, and far quicker to make and to read."""

import json
import zlib
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from sparkgb.core.base.packing import Arrays, from_text, to_text
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.trees import Tree

_OF_NODES, _OF_SPLITS, _OF_LEAVES = (
    ("cover",),
    ("threshold", "missing_left", "gain"),
    ("value", "leaf_weight"),
)


def pack_booster(booster: Booster) -> Arrays:
    trees = booster.trees
    arrays = {
        "outline": from_text(replace(booster, trees=()).to_json()),
        "ends": np.cumsum([0, *(len(tree.feature) for tree in trees)]),
    }
    if not trees:
        return arrays
    feature = np.concatenate([tree.feature for tree in trees])
    arrays["feature"] = feature.astype(np.min_scalar_type(-feature.max() - 2))
    for name, kept in _places(feature).items():
        # The trees of an old initialModel lack their leaves' weights.
        parts = (
            np.zeros(len(tree.feature)) if (own := getattr(tree, name)) is None else own for tree in trees
        )
        arrays[name] = np.concatenate(list(parts))[kept]
    others = [
        (
            tree.weight,
            tree.next_share,
            tree.leaf_weight is not None,
            list(tree.categories.items()),
            (tree.missing_range, tree.with_missing),
        )
        for tree in trees
    ]
    return arrays | {"others": np.frombuffer(zlib.compress(json.dumps(others).encode(), 1), np.uint8)}


def outline(arrays: Arrays) -> Booster:
    """The Booster without its trees."""
    return Booster.from_json(to_text(arrays["outline"]))


def tree_count(arrays: Arrays) -> int:
    return len(arrays["ends"]) - 1


def size_of(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def for_scoring(arrays: Arrays, explains: bool) -> Arrays:
    """Without what a prediction does not read, which is more than half."""
    unread = ("gain", *(() if explains else ("cover", "leaf_weight")))
    return {name: array for name, array in arrays.items() if name not in unread}


def unpack_booster(arrays: Arrays) -> Booster:
    """What `for_scoring` left out is zero."""
    if not tree_count(arrays):
        return outline(arrays)
    feature = arrays["feature"].astype(np.int64)
    by_node = {"feature": feature}
    for name, kept in _places(feature).items():
        values = arrays.get(name, np.zeros(1))
        by_node[name] = np.zeros((len(feature), *values.shape[1:]), values.dtype)
        by_node[name][kept] = values
    trees, others = [], json.loads(zlib.decompress(arrays["others"].tobytes()))
    for (start, stop), own in zip(pairwise(arrays["ends"].tolist()), others, strict=True):
        weight, next_share, has_leaf_weight, sets, (missing, with_missing) = own
        fields: dict[str, Any] = {name: values[start:stop] for name, values in by_node.items()}
        if not has_leaf_weight:
            del fields["leaf_weight"]
        categories = {node: tuple(words) for node, words in sets}
        fields |= {"missing_range": missing and tuple(missing), "with_missing": tuple(with_missing)}
        trees.append(Tree(weight=weight, categories=categories, next_share=next_share, **fields))
    return replace(outline(arrays), trees=tuple(trees))


def _places(feature: np.ndarray) -> dict[str, np.ndarray | slice]:
    """By field of a Tree, the nodes at which it means anything."""
    places: dict[str, np.ndarray | slice] = dict.fromkeys(_OF_NODES, slice(None))
    places |= dict.fromkeys(_OF_SPLITS, np.flatnonzero(feature >= 0))
    return places | dict.fromkeys(_OF_LEAVES, np.flatnonzero(feature < 0))
