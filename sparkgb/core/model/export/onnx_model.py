"""A model as an ONNX graph.

Its trees only compare numbers, since ONNX Runtime has crashed on sets of categories. Each set is instead a
column of 0 and 1, which is looked up by the row's code. Trees go in groups, so that few such columns exist
at a time.
"""

from collections.abc import Iterator

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.schema import TEXT
from sparkgb.core.model.export import formulas
from sparkgb.core.model.export.coding import Categories, Coding
from sparkgb.core.model.export.onnx_graph import DOUBLE, STRING, Graph, Model
from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.trees import Tree

VECTOR = "features"
MISSING_WORDS = ("", "<missing>")  # ONNX has no null. Either stands for it, unless it is a category
_GROUP_COLUMNS = 128  # a group's trees and sets


def to_onnx(model: ModelData, thresholds: formulas.Thresholds) -> Model:
    formulas.check_thresholds(model, thresholds)
    graph, coding = Graph(), Coding(model)
    first_input, numbers, codes = _features(graph, model, coding)
    offset = formulas.offset_column(model)
    scores = []
    for start, trees in zip(model.start, coding.trees, strict=True):
        score = graph.filled(first_input, float(start))
        if offset:
            score = graph.node("Add", score, graph.input(offset, DOUBLE))
        for group in _groups(trees):
            leaves = _leaves(graph, group, coding, numbers, codes)
            # Added in order, so that neither rounding nor a tie of votes depends on the runtime's threads.
            score = graph.node("Gather", graph.node("CumSum", graph.joined([score, leaves]), 1), [-1], axis=1)
        scores.append(score)
    found = formulas.outputs(model, scores, graph, thresholds)
    graph.output("prediction", graph.node("Squeeze", found.prediction, [1]))
    for name, values in (("probability", found.probabilities), ("quantiles", found.quantiles)):
        if values:
            columns = [own if isinstance(own, str) else graph.filled(first_input, own) for own in values]
            graph.output(name, graph.joined(columns), len(columns))
    return graph.model


def _features(graph: Graph, model: ModelData, coding: Coding) -> tuple[str, str, dict[int, str]]:
    """Any input; the matrix of all that is compared as a number; and each categorical feature's codes."""
    schema = model.schema
    if schema.kinds is None:
        first = graph.input(VECTOR, DOUBLE, schema.width)
        singles = [*coding.categories, *(feature for feature, _ in coding.masked.values())]
        columns = {
            feature: graph.node("Gather", first, [feature], axis=1) for feature in dict.fromkeys(singles)
        }
        numbers = [graph.node("Gather", first, coding.numeric, axis=1)] if coding.numeric else []
    else:
        spelt = {feature for feature, own in coding.categories.items() if own.are_long_ids}
        columns = {
            feature: graph.input(schema.name(feature), STRING if kind == TEXT or feature in spelt else DOUBLE)
            for feature, kind in enumerate(schema.kinds)
        }
        first, numbers = columns[0], [columns[feature] for feature in coding.numeric]
    codes = {
        feature: _codes_of_words(graph, columns[feature], own)
        if own.is_text or (schema.kinds and own.are_long_ids)
        else _codes_of_numbers(graph, columns[feature], own)
        for feature, own in coding.categories.items()
    }
    for lookup in coding.lookups:
        key, count = codes[lookup.columns[0]], len(lookup.keys)
        for column in lookup.columns[1:]:
            key = graph.node("Add", graph.node("Mul", key, coding.categories[column].count), codes[column])
        places = graph.lookup(key, lookup.keys, np.arange(count), count)
        numbers.append(_rows_of(graph, lookup.levels, places))
    for feature, (low, high) in coding.masked.values():
        ends = (
            graph.node("GreaterOrEqual", columns[feature], low),
            graph.node("LessOrEqual", columns[feature], high),
        )
        numbers.append(graph.node("Where", graph.node("And", *ends), np.nan, columns[feature]))
    return first, graph.joined(numbers or [graph.filled(first, 0.0)]), codes


def _codes_of_words(graph: Graph, column: str, categories: Categories) -> str:
    if categories.codes.keys() >= set(MISSING_WORDS):
        raise InputError(
            f"ONNX needs one of {MISSING_WORDS} for the missing values of column {column!r}, but both are "
            "categories of it; rename one"
        )
    codes = dict.fromkeys(MISSING_WORDS, categories.missing) | categories.codes
    return graph.lookup(
        column, np.array(list(codes), object), np.array(list(codes.values())), categories.unseen
    )


def _codes_of_numbers(graph: Graph, column: str, categories: Categories) -> str:
    codes = categories.doubles
    found = graph.lookup(column, np.array(list(codes)), np.array(list(codes.values())), categories.unseen)
    return graph.node("Where", graph.node("IsNaN", column), categories.missing, found)


def _rows_of(graph: Graph, table: np.ndarray, places: str) -> str:
    """As doubles, from a table of bytes."""
    return graph.node("Cast", graph.node("Gather", table, graph.node("Squeeze", places, [1])), to=DOUBLE)


def _groups(trees: list[Tree]) -> Iterator[list[Tree]]:
    first = columns = 0
    for stop, tree in enumerate(trees, 1):
        columns += 1 + len(tree.categories)
        if columns >= _GROUP_COLUMNS or stop == len(trees):
            yield trees[first:stop]
            first, columns = stop, 0


def _leaves(graph: Graph, trees: list[Tree], coding: Coding, numbers: str, codes: dict[int, str]) -> str:
    """The value that each tree gives, as rows x trees."""
    numeric = np.array(
        [*coding.numeric, *(own for lookup in coding.lookups for own in lookup.features), *coding.masked]
    )
    sets: dict[int, dict[tuple[str, ...], int]] = {}  # by feature and set: its column
    for tree in trees:
        for node, words in tree.categories.items():
            sets.setdefault(int(tree.feature[node]), {})[words] = 0
    parts, width = [numbers], max(len(numeric), 1)
    for feature, own in sets.items():
        categories = coding.categories[feature]
        members = np.column_stack(list(map(categories.members, own))).astype(np.uint8)
        sets[feature] = {words: place for place, words in enumerate(own, width)}
        parts.append(_rows_of(graph, members, graph.node("Min", codes[feature], categories.unnamed)))
        width += len(own)
    return graph.node("TreeEnsemble", graph.joined(parts), **_attributes(trees, numeric, sets))


def _attributes(trees: list[Tree], numeric: np.ndarray, sets: dict[int, dict[tuple[str, ...], int]]) -> dict:
    """Splits and leaves are each counted over all trees."""
    roots, splits, leaves = [], [], []
    split_count = leaf_count = 0
    for number, tree in enumerate(trees):
        is_leaf, threshold, left = tree.feature < 0, tree.threshold.astype(np.float64), tree.left
        column, right = np.searchsorted(numeric, tree.feature), left + ~is_leaf
        for node, words in tree.categories.items():
            column[node], threshold[node] = sets[int(tree.feature[node])][words], 0.5
            if not tree.missing_left[node]:  # what is no member goes where missing values go
                left[node], right[node] = right[node], left[node]
        places = np.where(is_leaf, leaf_count + np.cumsum(is_leaf), split_count + np.cumsum(~is_leaf)) - 1
        nodes = (
            np.flatnonzero(~is_leaf) if len(is_leaf) > 1 else [0]
        )  # a lone leaf is both children of a split
        fields = (
            column,
            threshold,
            tree.missing_left,
            places[left],
            is_leaf[left],
            places[right],
            is_leaf[right],
        )
        splits.append([field[nodes] for field in fields])
        leaves.append([tree.value[is_leaf, 0], np.full(is_leaf.sum(), number)])
        roots.append(split_count)
        split_count, leaf_count = split_count + len(nodes), leaf_count + is_leaf.sum()
    columns, thresholds, *others = map(np.concatenate, zip(*splits, strict=True))
    values, targets = map(np.concatenate, zip(*leaves, strict=True))
    names = ("missing_value_tracks_true", "truenodeids", "trueleafs", "falsenodeids", "falseleafs")
    return {
        "n_targets": len(trees),
        "tree_roots": roots,
        "nodes_featureids": columns.tolist(),
        "nodes_modes": np.zeros(split_count, np.uint8),  # true if at most the threshold
        "nodes_splits": thresholds,
        **{f"nodes_{name}": own.astype(np.int64).tolist() for name, own in zip(names, others, strict=True)},
        "leaf_weights": values,
        "leaf_targetids": targets.tolist(),
    }
