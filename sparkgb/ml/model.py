"""What all models share."""

import dataclasses
from functools import partial
from typing import Any, Self

import numpy as np
from pyspark.ml import Model
from pyspark.ml.classification import ProbabilisticClassificationModel
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import DenseVector, SparseVector, Vector, VectorUDT
from pyspark.ml.regression import RegressionModel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkgb.core import links
from sparkgb.core.booster import Booster
from sparkgb.core.chunks import Source
from sparkgb.core.classes import Label
from sparkgb.core.errors import InputError
from sparkgb.core.packing import Arrays
from sparkgb.core.shap import Explainer
from sparkgb.ml import columns, views
from sparkgb.ml.columns import Selected
from sparkgb.ml.outputs import Outputs, class_outputs
from sparkgb.ml.persistence import Saved
from sparkgb.ml.reporting import TrainingSummary
from sparkgb.ml.setters import ClassSetters, ColumnSetters
from sparkgb.ml.udfs import as_rows, struct_udf

WIDEST_DENSE_CONTRIBUTIONS = 2048

# Each has a name (None or "" to leave it out), a value and ML metadata.
NewColumns = list[tuple[str | None, Column, dict[str, Any]]]


class TreeModel(ColumnSetters, Model, Saved):
    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        super().__init__()
        self._booster, self._summary, self._label_type = booster, summary, label_type
        self._file_options: dict[str, Any] = {}  # how the command line read the training files
        if booster.schema.kinds is not None:
            self._setDefault(featuresCols=booster.schema.names)

    @property
    def booster(self) -> Booster:
        """The trees, which predict without Spark."""
        return self._booster

    @property
    def hasSummary(self) -> bool:
        return self._summary is not None

    @property
    def summary(self) -> TrainingSummary:
        if self._summary is None:
            raise RuntimeError("this model was made from a Booster, and has no training summary")
        return self._summary

    @property
    def numFeatures(self) -> int:
        return self._booster.schema.width

    @property
    def getNumTrees(self) -> int:
        """A property, as in MLlib. Softmax boosting has a tree for each class in each round."""
        return len(self._booster.trees)

    @property
    def totalNumNodes(self) -> int:
        return sum(len(tree.feature) for tree in self._booster.trees)

    @property
    def treeWeights(self) -> list[float]:
        return [tree.weight for tree in self._booster.trees]

    @property
    def trees(self) -> list[views.TreeView]:
        return [views.TreeView(self._booster, index) for index in range(self.getNumTrees)]

    @property
    def featureImportances(self) -> SparseVector:
        """Each feature's share of the gain."""
        return SparseVector(self.numFeatures, self._booster.importances())

    @property
    def toDebugString(self) -> str:
        lines = [repr(self)]
        for index, tree in enumerate(self._booster.trees):
            lines += [
                f"  Tree {index} (weight {tree.weight}):",
                *views.tree_lines(tree, self._booster.schema, 4),
            ]
        return "\n".join(lines) + "\n"

    def importances(self, kind: str = "gain") -> dict[str, float]:
        """By name, the features' shares of all splits' "gain" or "count", largest first."""
        ranked = sorted(self._booster.importances(kind).items(), key=lambda item: -item[1])
        return {self._booster.schema.name(feature): share for feature, share in ranked}

    def predictLeaf(self, value: Vector) -> DenseVector:
        nodes = self._booster.predictor.leaves(views.one_row(value, self._booster.schema))
        return DenseVector(self._leaf_numbers()[nodes[:, 0]])

    def __repr__(self) -> str:
        classes = f"numClasses={len(self._booster.classes)}, " if self._booster.classes else ""
        sizes = f"numTrees={self.getNumTrees}, {classes}numFeatures={self.numFeatures}"
        return f"{type(self).__name__}: uid={self.uid}, {sizes}"

    def _repr_html_(self) -> str:
        return views.html_summary(type(self).__name__, self._booster, self._summary, self.importances())

    def _transform(self, dataset: DataFrame) -> DataFrame:
        inputs, source = self._inputs(dataset)
        outputs = Outputs(self._booster, source)
        new = self._predictions(outputs, inputs)
        if self.getLeafCol():
            leaves = struct_udf(partial(outputs.leaves, self._leaf_numbers()), inputs, {"values": "doubles"})
            new.append(
                (self.getLeafCol(), array_to_vector(leaves["values"]), {"num_attrs": self.getNumTrees})
            )
        if self.getContributionsCol():
            new.append((self.getContributionsCol(), *self._contributions(outputs, inputs)))
        return with_columns(dataset, new)

    def _predictions(self, outputs: Outputs, inputs: Selected) -> NewColumns:
        raise NotImplementedError

    def _inputs(self, frame: DataFrame) -> tuple[Selected, Source]:
        listed = self.getFeaturesCols()
        is_vector = listed is None or self.getOrDefault("featuresCol") != "features"
        features = self.getOrDefault("featuresCol") if is_vector else tuple(listed or ())
        return columns.for_scoring(frame, features, self._booster.schema, self._optional("offsetCol"))

    def _scores_of(self, value: Vector) -> np.ndarray:
        """Of one vector, which brings no offset."""
        return self._booster.predictor.scores(views.one_row(value, self._booster.schema))

    def _leaf_numbers(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(tree.leaf_numbers() for tree in self._booster.trees)])

    def _contributions(self, outputs: Outputs, inputs: Selected) -> tuple[Column, dict[str, Any]]:
        size = (self.numFeatures + 1) * len(self._booster.start)
        as_sparse = size > WIDEST_DENSE_CONTRIBUTIONS
        compute = partial(
            outputs.contributions, Explainer(self._booster.trees, self._booster.predictor), as_sparse
        )
        if not as_sparse:
            dense = struct_udf(compute, inputs, {"values": "doubles"})["values"]
            return array_to_vector(dense), {"num_attrs": size}
        found = struct_udf(compute, inputs, {"indices": "ints", "values": "doubles"})
        to_vector = F.udf(
            lambda row: SparseVector(size, row.indices, row.values), VectorUDT(), useArrow=False
        )
        return to_vector(found), {"num_attrs": size}

    def _saved_state(self) -> tuple[dict[str, Any], Booster | None]:
        summary = self._summary and dataclasses.asdict(self._summary)
        state = {"summary": summary, "labelType": self._label_type, "fileOptions": self._file_options}
        return state, self._booster

    @classmethod
    def _from_saved(cls, state: dict[str, Any], booster: Booster | None) -> Self:
        if booster is None:
            raise ValueError("no booster")
        summary = state["summary"] and TrainingSummary(**state["summary"])
        model = cls(booster, summary, str(state["labelType"]))
        model._file_options = dict(state.get("fileOptions", {}))
        return model


class TreeRegressionModel(TreeModel, RegressionModel):
    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        if booster.classes:
            raise InputError("this Booster is a classifier's")
        super().__init__(booster, summary, label_type)

    def predict(self, value: Vector) -> float:
        return float(links.values(self._booster.link, self._scores_of(value))[0])

    def _predictions(self, outputs: Outputs, inputs: Selected) -> NewColumns:
        found = struct_udf(partial(outputs.predictions, None), inputs, {"prediction": "double"})
        return [(self.getPredictionCol(), found["prediction"], {})]


class TreeClassificationModel(TreeModel, ClassSetters, ProbabilisticClassificationModel):
    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        if not booster.classes:
            raise InputError("this Booster is a regressor's")
        super().__init__(booster, summary, label_type)

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of `probability`."""
        return self._booster.classes or []

    @property
    def numClasses(self) -> int:
        return len(self.classes)

    def predict(self, value: Vector) -> float:
        return float(self._outputs_of(value)["prediction"][0])

    def predictRaw(self, value: Vector) -> DenseVector:
        return DenseVector(self._outputs_of(value)["raw"][0])

    def predictProbability(self, value: Vector) -> DenseVector:
        return DenseVector(self._outputs_of(value)["probability"][0])

    def _outputs_of(self, value: Vector) -> Arrays:
        return class_outputs(self._booster, self._scores_of(value), self._booster.rounds, self._thresholds())

    def _thresholds(self) -> list[float] | None:
        thresholds = self._optional(self.thresholds)
        if thresholds is not None and len(thresholds) != self.numClasses:
            raise InputError(
                f"thresholds has {len(thresholds)} values, but the model has {self.numClasses} classes"
            )
        return thresholds

    def _predictions(self, outputs: Outputs, inputs: Selected) -> NewColumns:
        results = {"place": "long", "prediction": "double", "probability": "doubles", "raw": "doubles"}
        found = struct_udf(partial(outputs.predictions, self._thresholds()), inputs, results)
        size = {"num_attrs": self.numClasses}
        nominal = {} if self.classes[0] == -1 else {"type": "nominal", "num_vals": self.numClasses}
        new: NewColumns = [
            (self.getRawPredictionCol(), array_to_vector(found["raw"]), size),
            (self.getProbabilityCol(), array_to_vector(found["probability"]), size),
            (self.getPredictionCol(), found["prediction"], nominal),
        ]
        if self.getPredictedLabelCol():
            label = F.array(*map(F.lit, self.classes))[found["place"]]
            is_number = self._label_type and isinstance(self.classes[0], float)
            new.append(
                (self.getPredictedLabelCol(), label.cast(self._label_type) if is_number else label, {})
            )
        return new


def with_columns(frame: DataFrame, new: NewColumns) -> DataFrame:
    taken, added = {name.lower() for name in frame.columns}, []
    for name, value, described in new:
        if name and name.lower() in taken:
            raise InputError(f"output column {name!r} already exists")
        if name:
            taken.add(name.lower())
            added.append(
                value.alias(name, metadata={"ml_attr": described}) if described else value.alias(name)
            )
    return as_rows(frame).select("*", *added)
