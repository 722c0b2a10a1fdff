"""Ways to look at a model: one tree at a time, as text, and as a notebook cell's result."""

import html
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pyspark.ml.linalg import DenseVector, SparseVector, Vector
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputError
from sparkgb.core.data import tables
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import Features, Sparse, from_numbers
from sparkgb.core.data.schema import Schema
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.trees import Tree
from sparkgb.ml.reporting import TrainingSummary


def one_row(value: Any, schema: Schema) -> Any:
    """A vector, a list of values, or a Row, dict or Series that names them, in a form for a Booster."""
    if hasattr(table := tables.with_names([value], schema), "columns"):
        return table
    if len(value) != schema.width:
        raise InputError(f"the vector has size {len(value):,} where size {schema.width:,} is expected")
    if isinstance(value, SparseVector) and schema.kinds is None:
        sparse = Sparse(np.array([0, len(value.indices)]), value.indices, value.values)
        return from_numbers(sparse, schema.width, schema.categorical)
    if isinstance(value, Vector):
        return value.toArray()[None]
    return [
        [tables.as_moment(cell) if place in schema.time_zones else cell for place, cell in enumerate(value)]
    ]


def features_of(value: Any, schema: Schema) -> Features:
    return tables.read(one_row(value, schema), schema).features


def score_names(booster: Booster) -> list[str]:
    """Of the classes or the quantiles that have scores."""
    if classes := booster.class_labels:
        return [spelt_class(booster, classes.labels[place]) for place in classes.present]
    return [f"{level:g}" for level in booster.readout.levels]


def spelt_class(booster: Booster, label: Label) -> str:
    if not isinstance(label, float):
        return str(label)
    levels = booster.schema.label_levels
    return levels[int(label)] if 0 <= label < len(levels) else f"{label:g}"


def contribution_names(booster: Booster) -> list[str]:
    """Such as "age" and "(bias)", or with several scores "setosa: age"."""
    names = [*map(booster.schema.name, range(booster.schema.width)), "(bias)"]
    return (
        [f"{score}: {name}" for score in score_names(booster) for name in names]
        if booster.start[1:]
        else names
    )


def standing_alone(booster: Booster, index: int) -> Tree:
    """A tree with the leaf values that MLlib shows. In a forest those are predictions, and so include F_0."""
    tree = booster.trees[index]
    return replace(tree, weight=1.0, value=tree.value + booster.start if booster.is_forest else tree.value)


class TreeView:
    """One of a model's trees, with the read-only part of MLlib's decision tree models."""

    def __init__(self, booster: Booster, index: int, as_model: Callable[[Booster], Any]) -> None:
        self._tree, self._as_model = standing_alone(booster, index), as_model
        outputs = self._tree.value.shape[1]
        classes = None if booster.is_gradient_boosted else booster.class_labels
        if classes and not booster.is_forest:  # AdaBoost's leaves vote for one class
            self._tree = replace(self._tree, value=(self._tree.value > 0) * 1.0)
        self._alone = replace(
            booster,
            trees=(self._tree,),
            start=(0.0,) * outputs,
            class_labels=classes,
            link="shares" if classes else "identity",
            problem=None,
            loss={"name": "squared"} if booster.is_gradient_boosted else booster.loss,
            calibration=None,
        )

    @property
    def depth(self) -> int:
        return self._tree.depth

    @property
    def numNodes(self) -> int:
        return len(self._tree.feature)

    @property
    def numFeatures(self) -> int:
        return self._alone.schema.width

    @property
    def numClasses(self) -> int:
        return self._model.numClasses

    @property
    def featureImportances(self) -> SparseVector:
        return SparseVector(self.numFeatures, self._alone.importances())

    @property
    def toDebugString(self) -> str:
        return "\n".join([repr(self), *tree_lines(self._tree, self._alone, 2)]) + "\n"

    def predict(self, value: Vector) -> float:
        """The leaf's value before the tree's weight, or its class if it holds a value for each."""
        return self._model.predict(value)

    def predictProbability(self, value: Vector) -> DenseVector:
        return self._model.predictProbability(value)

    def predictRaw(self, value: Vector) -> DenseVector:
        """The weight of each class among the leaf's training rows."""
        node = self._alone.predictor.leaves(features_of(value, self._alone.schema))[0, 0]
        return self.predictProbability(value) * float(self._tree.cover[node])

    def predictLeaf(self, value: Vector) -> float:
        return float(self._model.predictLeaf(value)[0])

    def transform(self, dataset: DataFrame) -> DataFrame:
        return self._model.transform(dataset)

    @cached_property
    def _model(self) -> Any:
        return self._as_model(self._alone)

    def __repr__(self) -> str:
        return f"TreeView: depth={self.depth}, numNodes={self.numNodes}, numFeatures={self.numFeatures}"


def condition(
    tree: Tree,
    node: int,
    goes_left: bool,
    spell_words: Callable[[list[str]], str] = ",".join,
    spell_number: Callable[[float], str] = repr,
) -> str:
    """What holds of a feature on one side of a split, such as "<= 2.5 or missing"."""
    has_missing = goes_left == tree.missing_left[node]
    missing, with_missing = tree.missing_range, tree.with_missing
    if node in tree.categories:
        words = f"{{{spell_words(sorted(tree.categories[node]))}}}"
        if node in with_missing:
            return f"in {words} or missing" if has_missing else f"not in {words} nor missing"
        return f"{'not in' if has_missing else 'in'} {words}"
    aside = f", where {sum(missing) / 2:.7g} is missing" if missing and node in tree.torn_nodes else ""
    if tree.threshold[node] == np.inf:
        return ("is missing" if has_missing else "is not missing") + aside
    threshold = spell_number(float(tree.threshold[node]))
    return f"{'<=' if goes_left else '>'} {threshold}{' or missing' * bool(has_missing)}{aside}"


def tree_lines(tree: Tree, booster: Booster, indent: int) -> Iterator[str]:
    left, name_of = tree.left, booster.schema.name if booster.schema.kinds else "feature {}".format

    def lines(node: int, margin: str) -> Iterator[str]:
        feature = int(tree.feature[node])
        if feature < 0:
            yield f"{margin}Predict: {', '.join(map(repr, tree.value[node].tolist()))}"
            return
        name = booster.split_name(feature, name_of)
        for turn, word in enumerate(("If", "Else")):
            yield f"{margin}{word} ({name} {condition(tree, node, goes_left=turn == 0)})"
            yield from lines(left[node] + turn, margin + " ")

    return lines(0, " " * indent)


def html_summary(
    title: str, booster: Booster, summary: TrainingSummary | None, importances: dict[str, float]
) -> str:
    facts: dict[str, object] = {
        "Trees": len(booster.trees),
        "Features": booster.schema.width,
        "Loss": booster.loss["name"],
    }
    if booster.classes:
        facts["Classes"] = ", ".join(map(str, booster.classes[:10])) + ", ..." * (len(booster.classes) > 10)
    if summary:
        facts["Training loss"] = f"{summary.objectiveHistory[summary.bestIteration]:.6g}"
        if summary.validationHistory:
            facts["Validation metric"] = f"{summary.validationHistory[summary.bestIteration]:.6g}"
        facts["Fitted"] = f"in {sum(summary.seconds.values()):.1f} s on the {summary.engine} engine"
    top = list(importances.items())[:5]
    facts["Most gain"] = ", ".join(f"{name} ({share:.0%})" for name, share in top) or "no splits"
    cell = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {cell}>{name}</th><td {cell}>{html.escape(str(value))}</td></tr>"
        for name, value in facts.items()
    )
    return f"<table><caption><b>{html.escape(title)}</b></caption>{rows}</table>"
