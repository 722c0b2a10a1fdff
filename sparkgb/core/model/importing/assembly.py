"""What all importers share: from linked nodes to a Tree, and from trees to a checked Booster."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sparkgb.core.base.documents import all_are, require
from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.data.classes import Classes, Label
from sparkgb.core.data.features import spelling
from sparkgb.core.data.schema import NUMBER, TEXT, Problem, Schema
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.trees import Range, Tree

USUAL_STEP_SIZE = 0.1  # where the source does not say


class Goal(NamedTuple):
    """What a model was trained for, in our terms."""

    loss: dict[str, Any]
    link: str = "identity"
    has_classes: bool = False


LOGISTIC, SOFTMAX = Goal({"name": "logistic"}, "logit", True), Goal({"name": "softmax"}, "softmax", True)
SQUARED, ABSOLUTE = Goal({"name": "squared"}), Goal({"name": "absolute"})
POISSON, GAMMA = Goal({"name": "poisson"}, "log"), Goal({"name": "gamma"}, "log")


def foreign_loss(link: str = "identity") -> Goal:
    """For a loss that we lack. The model predicts, and goes on only under a user's own Loss."""
    return Goal({"name": "custom"}, link)


def tweedie(power: float) -> Goal:
    return POISSON if power == 1 else Goal({"name": "tweedie", "power": power}, "log")


def for_wrapper(goal: Goal, objective: str, is_classifier: bool | None) -> Goal:
    """A scikit-learn wrapper decides whether a probability is a class's, or the prediction itself."""
    if is_classifier in (None, goal.has_classes):
        return goal
    if goal.link == "logit":
        return LOGISTIC if is_classifier else foreign_loss("logit")
    raise refusal(f"a {'classifier' if is_classifier else 'regressor'} with the objective {objective!r}")


def refusal(what: str, advice: str = "") -> InputError:
    return InputError(f"sparkgb cannot import {what}{'; ' * bool(advice)}{advice}")


@contextmanager
def reading(library: str) -> Iterator[None]:
    """Whatever a parser trips over is damage to the file."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = cause.removeprefix("the model is damaged: ")
        raise ModelFormatError(f"the {library} model is cut short or damaged: {cause:.100}") from None


@dataclass
class Nodes:
    """A tree by node, in any order that starts at the root. See Tree for the fields."""

    left: Sequence[int]  # negative at a leaf
    right: Sequence[int]
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    value: np.ndarray
    leaf_weight: np.ndarray | None = None
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    with_missing: Collection[int] = ()
    missing_range: Range | None = None

    def tree(self, weight: float) -> Tree:
        order = self._breadth_first()
        is_split = np.array(self.left)[order] >= 0
        require((self.feature[order][is_split] >= 0).all(), "feature in a tree")
        sets = {place: self.categories[node] for place, node in enumerate(order) if node in self.categories}
        # Nothing is below a threshold that is NaN.
        least = -sys.float_info.max
        threshold = np.nan_to_num(self.threshold[order], nan=least, neginf=least, posinf=np.inf)
        threshold[[*sets, *np.flatnonzero(~is_split)]] = 0.0
        cover = self.cover[order]
        tree = Tree(
            weight=weight,
            feature=np.where(is_split, self.feature[order], -1),
            threshold=threshold,
            missing_left=self.missing_left[order] & is_split,
            categories=sets,
            gain=np.where(is_split, self.gain[order], 0.0),
            cover=np.maximum(cover, cover.max() * 2.0**-70 or 1.0),  # since SHAP divides by it
            value=np.where(is_split[:, None], 0.0, self.value.reshape(len(self.left), -1)[order]),
            leaf_weight=None if self.leaf_weight is None else self.leaf_weight[order] * ~is_split,
        )
        with_missing = [place for place in sets if order[place] in self.with_missing]
        return tree.with_rules(self.missing_range, with_missing)

    def _breadth_first(self) -> list[int]:
        order = [0]
        for node in order:
            if self.left[node] >= 0:
                order += [self.left[node], self.right[node]]
                require(len(order) <= len(self.left), "tree shape")
        require(len(set(order)) == len(order) and min(order) >= 0, "tree shape")
        return order


def words_of(categories: list[Any], feature: str) -> tuple[str, ...]:
    """Spelt as the values of a column are."""
    if all_are(categories, str):
        return tuple(categories)
    if not all_are(categories, int, float, bool):
        raise refusal(f"the categories of {feature!r}, which are neither all text nor all numbers")
    return tuple(spelling(value) if isinstance(value, float) else str(int(value)) for value in categories)


def schema_of(
    width: int, names: Sequence[str] | None, coded: Collection[int], named: Mapping[int, list[Any]]
) -> Schema:
    """`named` gives the categories of the features that have them. The `coded` ones have only their codes."""
    text = {feature for feature, categories in named.items() if categories and all_are(categories, str)}
    if text and not names:  # only plain columns can hold text
        names = [f"f{feature}" for feature in range(width)]
    kinds = tuple(TEXT if feature in text else NUMBER for feature in range(len(names or ())))
    categorical = tuple(sorted({*coded, *named}))
    return Schema(width, tuple(names or ()) or None, kinds or None, categorical, is_imported=True)


def assembled(
    schema: Schema,
    goal: Goal,
    start: Sequence[float],
    trees: Sequence[Tree],
    step_size: float,
    labels: Sequence[Label] | None = None,
) -> Booster:
    """`trees` go round by round. The `labels` of the classes count from 0 unless they are given."""
    if goal == SOFTMAX and len(start) == 2:  # two classes have one score here, which is the difference
        goal, start = LOGISTIC, [start[1] - start[0]]
        trees = [tree if odd % 2 else replace(tree, weight=-tree.weight) for odd, tree in enumerate(trees)]
    classes = None
    if goal.has_classes:
        count = 2 if goal.link == "logit" else len(start)
        classes = Classes(tuple(labels or map(float, range(count))), tuple(range(count)))
    step_size = min(step_size, 1.0) if step_size > 0 else USUAL_STEP_SIZE
    booster = Booster(schema, classes, goal.loss, goal.link, tuple(start), step_size, tuple(trees), Problem())
    return Booster.from_json(booster.to_json())  # which checks all that the kernels rely on
