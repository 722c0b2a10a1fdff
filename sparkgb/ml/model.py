"""What all models share."""

import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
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

from sparkgb.core.base.errors import InputError
from sparkgb.core.base.packing import Arrays
from sparkgb.core.boost.losses.custom import as_objective
from sparkgb.core.boost.losses.loss import Loss
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.losses.registry import rebuild
from sparkgb.core.calibrating import calibrated, check_calibratable
from sparkgb.core.data.classes import Label
from sparkgb.core.data.matching import check_label_levels
from sparkgb.core.data.raw_blocks import Source
from sparkgb.core.data.roles import CENSOR, GROUP, LABEL, WEIGHT
from sparkgb.core.model.booster import RANKING, Booster, pointed
from sparkgb.engines.dataset import Dataset
from sparkgb.engines.options import Options
from sparkgb.ml import columns, views
from sparkgb.ml.columns import Inputs, Selected
from sparkgb.ml.explaining import importances
from sparkgb.ml.outputs import Outputs, class_outputs
from sparkgb.ml.params.generated import ClassModelParams, TreeModelParams
from sparkgb.ml.persistence import Saved
from sparkgb.ml.reporting import TrainingSummary
from sparkgb.ml.udfs import Apply, as_rows, struct_udf

WIDEST_DENSE_CONTRIBUTIONS = 2048

_MOST_NAMED_CONTRIBUTIONS = 2**16

# Each has a name (None or "" to leave it out), a value and ML metadata.
NewColumns = list[tuple[str | None, Column, dict[str, Any]]]


class TreeModel(Model, TreeModelParams, Saved):
    def __init__(
        self, booster: Booster, summary: TrainingSummary | None = None, label_type: str = ""
    ) -> None:
        super().__init__()
        self._booster, self._summary, self._label_type = booster, summary, label_type
        self._pointed = booster  # at the columns that the Params name now
        self._file_options: dict[str, Any] = {}  # how the command line read the training files
        if booster.schema.kinds is not None:
            self._setDefault(featuresCols=booster.schema.names)

    @property
    def booster(self) -> Booster:
        """The trees, which predict without Spark. They read the columns that `transform` reads."""
        found = pointed(self._booster, self.getFeaturesCols(), self._optional("offsetCol"))
        if (found.schema.names, found.offset_column) != (
            self._pointed.schema.names,
            self._pointed.offset_column,
        ):
            self._pointed = found  # and else the last one stays, which may have its predictor ready
        return self._pointed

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
        """In a forest each is 1, as in MLlib, and the prediction is the trees' mean."""
        return [1.0 if self._booster.is_forest else tree.weight for tree in self._booster.trees]

    @property
    def trees(self) -> list[views.TreeView]:
        return [views.TreeView(self._booster, index, self._of_one_tree) for index in range(self.getNumTrees)]

    @property
    def featureImportances(self) -> SparseVector:
        """Each feature's share of the gain."""
        return SparseVector(self.numFeatures, self._booster.importances())

    @property
    def toDebugString(self) -> str:
        lines = [repr(self)]
        for index, weight in enumerate(self.treeWeights):
            tree = views.standing_alone(self._booster, index)
            lines += [f"  Tree {index} (weight {weight}):", *views.tree_lines(tree, self._booster, 4)]
        return "\n".join(lines) + "\n"

    def importances(self, kind: str = "gain") -> dict[str, float]:
        """By name, the features' shares of all splits' "gain" or "count", largest first."""
        ranked = sorted(self._booster.importances(kind).items(), key=lambda item: -item[1])
        return {self._booster.schema.name(feature): share for feature, share in ranked}

    def shapImportances(self, dataset: DataFrame) -> dict[str, float]:
        """By name, the features' mean absolute SHAP values over these rows, largest first."""
        roles = {WEIGHT: self._weight_in(dataset)}
        inputs, source = columns.with_roles(dataset, *self._inputs(dataset, with_offset=False), roles)
        return importances.by_shap(self.booster, selected(dataset, inputs), source)

    def permutationImportances(
        self, dataset: DataFrame, metric: str | None = None, seed: int = 0
    ) -> dict[str, float]:
        """By name, how much worse an evalMetric gets on these rows if a feature is shuffled."""
        roles = {GROUP: self._optional("groupCol"), CENSOR: self._optional("censorCol")}
        inputs, source = columns.with_roles(
            dataset, *self._labelled_inputs(dataset, self._weight_in(dataset)), roles
        )
        if self._booster.task == RANKING and not roles[GROUP]:
            raise InputError("this needs the queries: model.set(model.groupCol, name)")
        name = metric or ("ndcg@10" if roles[GROUP] else "loss")
        return importances.by_permutation(
            self.booster, self._loss, selected(dataset, inputs), source, name, seed
        )

    def calibrate(self, dataset: DataFrame) -> Self:
        """A new model whose probabilities or quantiles hold on these rows, which must be new to it."""
        check_calibratable(self._booster)
        self._labelled_inputs(dataset, weight=None)  # which checks the label's codes
        inputs, source = self._inputs(dataset)
        found = struct_udf(
            dataset.sparkSession, inputs, Outputs(self._booster, source).scores, {"values": "doubles"}
        )
        scores = f"scores_{uuid.uuid4().hex}"
        roles = {
            LABEL: self.getLabelCol(),
            WEIGHT: self._weight_in(dataset),
            CENSOR: self._optional("censorCol"),
        }
        described = columns.for_training(
            with_columns(dataset, [(scores, found["values"], {})]),
            Inputs(scores, (), tuple(roles.items()), bool(self._booster.classes)),
        )
        with closing(Dataset(*described, max_bins=2, options=Options())) as rows:
            return self.copy()._with_booster(calibrated(self._booster, rows, rows.info, rows.source))

    def predictLeaf(self, value: Vector) -> DenseVector:
        nodes = self._booster.predictor.leaves(views.features_of(value, self.booster.schema))
        return DenseVector(self._leaf_numbers()[nodes[:, 0]])

    def __repr__(self) -> str:
        classes = f"numClasses={len(self._booster.classes)}, " if self._booster.classes else ""
        sizes = f"numTrees={self.getNumTrees}, {classes}numFeatures={self.numFeatures}"
        return f"{type(self).__name__}: uid={self.uid}, {sizes}"

    def _repr_html_(self) -> str:
        return views.html_summary(type(self).__name__, self._booster, self._summary, self.importances())

    def _transform(self, dataset: DataFrame) -> DataFrame:
        inputs, source = self._inputs(dataset)
        apply = partial(struct_udf, dataset.sparkSession, inputs)
        return with_columns(dataset, self._new_columns(Outputs(self.booster, source), apply))

    def _new_columns(self, outputs: Outputs, apply: Apply) -> NewColumns:
        new = self._predictions(outputs, apply)
        if self.getLeafCol():
            leaves = apply(partial(outputs.leaves, self._leaf_numbers()), {"values": "doubles"})
            new.append(
                (self.getLeafCol(), array_to_vector(leaves["values"]), {"num_attrs": self.getNumTrees})
            )
        if self.getContributionsCol():
            new.append((self.getContributionsCol(), *self._contributions(outputs, apply)))
        if self.getReasonsCol():
            new.append((self.getReasonsCol(), self._reasons(outputs, apply), {}))
        return new

    def _predictions(self, outputs: Outputs, apply: Apply) -> NewColumns:
        raise NotImplementedError

    def _of_one_tree(self, booster: Booster) -> "TreeModel":
        """A model with this one's columns."""
        kind = TreeClassificationModel if booster.classes else TreeRegressionModel
        model = self._copyValues(kind(booster, label_type=self._label_type))
        return model._set(thresholds=None) if booster.classes else model

    def _inputs(self, frame: DataFrame, with_offset: bool = True) -> tuple[Selected, Source]:
        listed = self.getFeaturesCols()
        is_vector = listed is None or self.getOrDefault("featuresCol") != "features"
        features = self.getOrDefault("featuresCol") if is_vector else tuple(listed or ())
        offset = self._optional("offsetCol") if with_offset else None
        return columns.for_scoring(frame, features, self._booster.schema, offset)

    def _labelled_inputs(self, frame: DataFrame, weight: str | None) -> tuple[Selected, Source]:
        inputs, source = self._inputs(frame)
        label = self.getOrDefault("labelCol")
        levels = columns.find(frame, label, "label").attributes.get("vals", ())
        check_label_levels(self._booster.schema.label_levels, levels, label)
        source = replace(source, has_classes=bool(self._booster.classes))
        return columns.with_roles(frame, inputs, source, {LABEL: label, WEIGHT: weight})

    def _weight_in(self, frame: DataFrame) -> str | None:
        """Held-out rows often come without weights."""
        name = self.getWeightCol()
        return name if name and columns.has(frame, name) else None

    def _loss(self) -> Objective:
        loss = rebuild(self._booster.loss) or self._optional("lossType")
        if not isinstance(loss, Loss):
            raise InputError(
                "this needs the Loss that the model was trained with: model.set(model.lossType, YourLoss())"
            )
        return as_objective(loss)

    def _with_booster(self, booster: Booster) -> Self:
        self._booster = self._pointed = booster
        return self

    def _trained_on(self, frame: DataFrame) -> Self:
        """The last step of a fit."""
        return self

    def _scores_of(self, value: Vector, offset: float | None) -> np.ndarray:
        booster = self.booster
        return booster.scores(views.one_row(value, booster.schema), offset).reshape(-1, 1)

    def _leaf_numbers(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(tree.leaf_numbers() for tree in self._booster.trees)])

    def _contributions(self, outputs: Outputs, apply: Apply) -> tuple[Column, dict[str, Any]]:
        size = (self.numFeatures + 1) * len(self._booster.start)
        as_sparse, described = size > WIDEST_DENSE_CONTRIBUTIONS, dict[str, Any](num_attrs=size)
        if not as_sparse or (self._booster.schema.names and size <= _MOST_NAMED_CONTRIBUTIONS):
            names = views.contribution_names(self.booster)
            described["attrs"] = {
                "numeric": [{"idx": place, "name": name} for place, name in enumerate(names)]
            }
        compute = partial(outputs.contributions, self._booster.explainer, as_sparse)
        if not as_sparse:
            dense = apply(compute, {"values": "doubles"})["values"]
            return array_to_vector(dense), described
        found = apply(compute, {"size": "long", "indices": "ints", "values": "doubles"})
        to_vector = F.udf(
            lambda row: SparseVector(row.size, row.indices, row.values), VectorUDT(), useArrow=False
        )
        return to_vector(found), described

    def _reasons(self, outputs: Outputs, apply: Apply) -> Column:
        explainer = self._booster.explainer
        results = {"features": "strings", "values": "strings", "contributions": "doubles"}
        found = apply(partial(outputs.reasons, explainer, self.getNumReasons()), results)
        zipped = F.arrays_zip(*(found[name] for name in results))
        return zipped.cast("array<struct<feature: string, value: string, contribution: double>>")

    def _saved_state(self) -> tuple[dict[str, Any], Booster | None]:
        summary = self._summary and self._summary.to_dict()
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

    def predict(self, value: Vector, offset: float | None = None) -> float:
        return float(self._booster.readout.values(self._scores_of(value, offset))[0])

    def _predictions(self, outputs: Outputs, apply: Apply) -> NewColumns:
        vectors = {kind: own for kind, own in self._vectors().items() if all(own)}
        levels, times = (vectors[kind][1] if kind in vectors else () for kind in ("quantiles", "survival"))
        results = {"prediction": "double"} | dict.fromkeys(vectors, "doubles")
        found = apply(partial(outputs.values, levels, times), results)
        new: NewColumns = [(self.getPredictionCol(), found["prediction"], {})]
        for kind, (name, points) in vectors.items():
            new.append((name, array_to_vector(found[kind]), {"num_attrs": len(points)}))
        return new

    def _vectors(self) -> dict[str, tuple[str, Sequence[float]]]:
        """For the "quantiles" and the chances of "survival": the column, and the probabilities or times."""
        return {}


class TreeClassificationModel(TreeModel, ClassModelParams, ProbabilisticClassificationModel):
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

    def predict(self, value: Vector, offset: float | None = None) -> float:
        return float(self._outputs_of(value, offset)["prediction"][0])

    def predictRaw(self, value: Vector, offset: float | None = None) -> DenseVector:
        return DenseVector(self._outputs_of(value, offset)["raw"][0])

    def predictProbability(self, value: Vector, offset: float | None = None) -> DenseVector:
        return DenseVector(self._outputs_of(value, offset)["probability"][0])

    def _outputs_of(self, value: Vector, offset: float | None) -> Arrays:
        scores = self._scores_of(value, offset)
        return class_outputs(self._booster, scores, self._booster.rounds, self._thresholds())

    def _thresholds(self) -> list[float] | None:
        thresholds = self.getThresholds()
        if thresholds is not None and len(thresholds) != self.numClasses:
            raise InputError(
                f"thresholds has {len(thresholds)} values, but the model has {self.numClasses} classes"
            )
        return thresholds

    def _predictions(self, outputs: Outputs, apply: Apply) -> NewColumns:
        results = {"place": "long", "prediction": "double", "probability": "doubles", "raw": "doubles"}
        found = apply(partial(outputs.predictions, self._thresholds()), results)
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


def selected(frame: DataFrame, inputs: Selected) -> DataFrame:
    return frame.select(*(value.alias(name) for name, value in inputs.items()))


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
