"""Imported trees whose splits cannot be put as one threshold, or one set that missing values stay out of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from sparkgb.core.model.trees import Tree

Range = tuple[float, float]  # both ends belong to it


@dataclass(frozen=True, eq=False)
class IrregularTree(Tree):
    missing_range: Range | None = None  # numbers that go the way of missing values at every split
    # The nodes whose `categories` go the same way as missing values, while all others go the other way.
    with_missing: tuple[int, ...] = ()


def with_rules(tree: Tree, missing_range: Range | None, with_missing: Sequence[int]) -> Tree:
    """It is an IrregularTree only if these rules change some row's way."""
    if missing_range is None and not with_missing and not isinstance(tree, IrregularTree):
        return tree
    usual = {field.name: getattr(tree, field.name) for field in fields(Tree)}
    irregular = IrregularTree(**usual, missing_range=missing_range, with_missing=tuple(with_missing))
    if len(torn_nodes(irregular)):
        return irregular
    return replace(irregular, missing_range=None) if with_missing else Tree(**usual)


def rules_of(tree: Tree) -> tuple[Range | None, tuple[int, ...]]:
    return (tree.missing_range, tree.with_missing) if isinstance(tree, IrregularTree) else (None, ())


def torn_nodes(tree: Tree) -> np.ndarray:
    """The splits whose threshold alone would send some of the missing range the wrong way."""
    if (missing := rules_of(tree)[0]) is None:
        return np.zeros(0, np.intp)
    is_torn = np.where(tree.missing_left, tree.threshold < missing[1], tree.threshold >= missing[0])
    is_torn[list(tree.categories)] = False
    return np.flatnonzero(is_torn & (tree.feature >= 0))


def over_categories(tree: Tree, words: Mapping[int, Sequence[str]]) -> Tree:
    """With sets in place of its thresholds on the codes 0, 1, ... of these features' categories."""
    if not words:
        return tree
    missing, with_missing = rules_of(tree)
    categories, threshold = dict(tree.categories), tree.threshold.copy()
    for node, feature in enumerate(tree.feature.tolist()):
        if feature in words and node not in categories:
            codes = np.arange(len(words[feature]))
            is_apart = (codes <= threshold[node]) != tree.missing_left[node]
            if missing:
                is_apart &= (codes < missing[0]) | (codes > missing[1])
            categories[node], threshold[node] = tuple(words[feature][code] for code in codes[is_apart]), 0.0
    return with_rules(replace(tree, categories=categories, threshold=threshold), missing, with_missing)
