"""Two ways to add trees to scores in SQL. Both take each score's trees, and each feature's column."""

import json

import numpy as np

from sparkgb.core.model.export.coding import Coding, as_bits
from sparkgb.core.model.export.sql_dialects import Query
from sparkgb.core.model.trees import Tree

_TREES_IN_A_STEP = 100  # for each score; every + is a level of the expression, and engines limit those
_USUAL_NESTING = 8


def as_cases(
    query: Query, scores: list[str], trees: list[list[Tree]], columns: dict[int, str], coding: Coding
) -> list[str]:
    """Each tree is a CASE."""
    for first in range(0, len(trees[0]), _TREES_IN_A_STEP):
        cases = [
            [_case(query, tree, columns, coding) for tree in own[first:][:_TREES_IN_A_STEP]] for own in trees
        ]
        scores = query.kept(list(map(query.plus_trees, scores, cases)))
    return scores


def _case(query: Query, tree: Tree, columns: dict[int, str], coding: Coding) -> str:
    """One child of a split is nested under THEN, and the other carries on the list of WHENs.

    Where that would nest deeply, the deeper child carries on. So nesting grows only with the log of the size.
    """
    feature, threshold, left = tree.feature.tolist(), tree.threshold.tolist(), tree.left.tolist()
    missing_left, value = tree.missing_left.tolist(), tree.value[:, 0].tolist()
    tests: dict[int, tuple[str, int, int]] = {}  # a condition, the child if it is true, and the other child
    nesting = [0] * len(feature)
    for node in reversed(range(len(feature))):
        if feature[node] < 0:
            continue
        column = columns[feature[node]]
        then, otherwise = left[node] + missing_left[node], left[node] + 1 - missing_left[node]
        if node in tree.categories:
            codes = np.flatnonzero(coding.categories[feature[node]].members(tree.categories[node])).tolist()
            test = f"{column} IN ({','.join(map(str, codes))})" if codes else "FALSE"
        else:
            test = f"{column} {'>' if missing_left[node] else '<='} {query.literal(threshold[node])}"
        if nesting[then] > max(nesting[otherwise], _USUAL_NESTING):
            test, then, otherwise = f"({test}) IS NOT TRUE", otherwise, then
        tests[node], nesting[node] = (test, then, otherwise), max(nesting[then] + 1, nesting[otherwise])

    def spelt(node: int) -> str:
        cases = []
        while node in tests:
            test, then, node = tests[node]
            cases.append(f"WHEN {test} THEN {spelt(then)}")
        last = query.literal(value[node])
        return f"CASE {' '.join(cases)} ELSE {last} END" if cases else last

    return spelt(0)


def walked(
    query: Query, scores: list[str], trees: list[list[Tree]], columns: dict[int, str], coding: Coding
) -> list[str]:
    """The trees are arrays, which a loop walks. Spark can take minutes to plan as many CASEs."""
    if not trees[0]:
        return scores
    values = [
        f"LEAST({own}, {coding.categories[feature].unnamed})" if feature in coding.categories else own
        for feature, own in sorted(columns.items())
    ]
    (row,) = query.kept([f"CAST(array({', '.join(values)}) AS ARRAY<DOUBLE>)"])
    roots, value = _walk([tree for own in trees for tree in own], row, np.array(sorted(columns)), coding)
    # One loop for all scores, since the JVM does not compile a method that holds several.
    own_roots = f"slice({roots}, _gb_score * {len(trees[0])} + 1, {len(trees[0])})"
    total = f"aggregate({own_roots}, _gb_start, (_gb_sum, _gb_root) -> _gb_sum + {value})"
    (totals,) = query.kept([f"transform(array({', '.join(scores)}), (_gb_start, _gb_score) -> {total})"])
    return [f"{totals}[{place}]" for place in range(len(scores))]


def _walk(trees: list[Tree], row: str, features: np.ndarray, coding: Coding) -> tuple[str, str]:
    """The array of roots, and the value of the leaf that the row reaches from `_gb_root`.

    Splits on sets are numbered first, and then the others. Leaves count down from -1.
    """
    roots = np.cumsum([0, *(len(tree.feature) for tree in trees)])[:-1]
    fields = (
        (tree.feature, tree.threshold, tree.missing_left, tree.value[:, 0], tree.left + root)
        for tree, root in zip(trees, roots, strict=True)
    )
    feature, threshold, missing_left, value, left = map(np.concatenate, zip(*fields, strict=True))
    sets = {
        root + node: own
        for tree, root in zip(trees, roots, strict=True)
        for node, own in tree.categories.items()
    }
    of_sets, leaves = np.array(list(sets), np.int64), np.flatnonzero(feature < 0)
    of_numbers = np.setdiff1d(np.flatnonzero(feature >= 0), of_sets)
    splits, number = np.append(of_sets, of_numbers), np.zeros(len(feature), np.int64)
    number[splits], number[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))
    # A split's next node if its test gives 0, 1 and NULL.
    ways = np.column_stack([left, left + 1, left + ~missing_left])
    ways[of_sets, :2] = np.column_stack([left + ~missing_left, left + missing_left])[of_sets]

    def read(nodes: np.ndarray, place: str) -> str:
        return f"{row}[{_array(np.searchsorted(features, feature[nodes]))}[{place}]]"

    place = f"_gb_node - {len(sets)}"
    test = f"CAST({read(of_numbers, place)} > {_array(threshold[of_numbers], 'DOUBLE')}[{place}] AS INT)"
    if sets:
        bits = [as_bits(coding.categories[feature[node]].members(own)) for node, own in sets.items()]
        starts, code = np.cumsum([0, *map(len, bits)]), f"CAST({read(of_sets, '_gb_node')} AS INT)"
        words = _array(np.concatenate(bits).view(np.int32))
        word = f"{words}[{_array(starts)}[_gb_node] + shiftright({code}, 5)]"
        test = f"IF(_gb_node < {len(sets)}, shiftright({word}, {code} & 31) & 1, {test})"
    step = f"IF(_gb_node < 0, _gb_node, {_array(number[ways[splits]])}[3 * _gb_node + COALESCE({test}, 2)])"
    levels = f"array_repeat(0, {max(tree.depth for tree in trees)})"
    leaf = f"aggregate({levels}, _gb_root, (_gb_node, _gb) -> {step})"
    return _array(number[roots]), f"{_array(value[leaves], 'DOUBLE')}[~{leaf}]"


def _array(values: np.ndarray, kind: str = "INT") -> str:
    """Spark parses it as one token, and turns it into an array once."""
    text = json.dumps(values.reshape(-1).tolist() or [0], separators=(",", ":"))[1:-1]
    return f"\nCAST(split('{text}', ',') AS ARRAY<{kind}>)"
