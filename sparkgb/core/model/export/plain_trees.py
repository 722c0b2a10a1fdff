"""Trees in the one form that all formats start from."""

from dataclasses import replace
from typing import NamedTuple

from sparkgb.core.model.model_format import ModelData
from sparkgb.core.model.trees import Range, Tree

MISSING = "\ud800"  # in a set, it stands for missing values. It is not Unicode, and so no category


class PlainTrees(NamedTuple):
    """Each has the weight 1 and one output. What is not in a split's set goes the way of `missing_left`."""

    by_score: list[list[Tree]]
    # Further features, which follow the statistics: each is one of the input's, with a range that is missing.
    masked: dict[int, tuple[int, Range]]


def plain_trees(model: ModelData) -> PlainTrees:
    by_score: list[list[Tree]] = [[] for _ in model.start]
    copies: dict[tuple[int, Range], int] = {}
    first_copy = model.schema.width + (len(model.statistics.sources) if model.statistics else 0)
    for number, tree in enumerate(model.trees):
        missing_range, with_missing = tree.missing_range, tree.with_missing
        feature, missing_left, sets = tree.feature.copy(), tree.missing_left.copy(), dict(tree.categories)
        if missing_range:
            for node in tree.torn_nodes:
                feature[node] = copies.setdefault(
                    (int(feature[node]), missing_range), first_copy + len(copies)
                )
        for node in with_missing:
            sets[node], missing_left[node] = (*sets[node], MISSING), not missing_left[node]
        tree = replace(tree, feature=feature, missing_left=missing_left, categories=sets).with_rules(None, ())
        outputs = tree.value.shape[1]
        for output in range(outputs):
            own = replace(tree, weight=1.0, value=tree.weight * tree.value[:, output, None])
            by_score[(number * outputs + output) % len(by_score)].append(own)
    return PlainTrees(by_score, {number: copy for copy, number in copies.items()})
