"""MLlib's summary of a classifying forest, from DataFrame calls alone."""

from functools import cached_property
from typing import Any

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.roles import LABEL, WEIGHT
from sparkgb.ml import columns
from sparkgb.ml.reporting import TrainingSummary

_THRESHOLDS = 2**16  # at most, so that the curves fit the driver


class ClassificationSummary:
    """Metrics of a model on labelled rows. Nothing runs until one is read. Lists follow `labels`."""

    def __init__(self, model: Any, data: DataFrame | None) -> None:
        self._model, self._data = model.copy(), data
        self.labelCol: str = model.getLabelCol()
        self.predictionCol: str = model.getPredictionCol() or "prediction"
        self.scoreCol: str = model.getProbabilityCol() or "probability"
        self.weightCol: str | None = model.getWeightCol() if data is None else model._weight_in(data)

    @cached_property
    def predictions(self) -> DataFrame:
        if self._data is None:
            raise InputError("a saved model does not hold its training rows; use model.evaluate(data)")
        model = self._model.setPredictionCol(self.predictionCol).setProbabilityCol(self.scoreCol)
        return model.transform(self._data)

    @property
    def labels(self) -> list[float]:
        """The classes that occur in the rows, in the terms of `prediction`."""
        return self._model.booster.class_labels.predictions[self._occurring].tolist()

    @property
    def accuracy(self) -> float:
        return float(self._confusion.trace() / self._confusion.sum())

    @property
    def precisionByLabel(self) -> list[float]:
        return self._share(self._confusion.diagonal(), self._confusion.sum(axis=0))

    @property
    def recallByLabel(self) -> list[float]:
        return self._share(self._confusion.diagonal(), self._confusion.sum(axis=1))

    truePositiveRateByLabel = recallByLabel

    @property
    def falsePositiveRateByLabel(self) -> list[float]:
        confusion = self._confusion
        return self._share(
            confusion.sum(axis=0) - confusion.diagonal(), confusion.sum() - confusion.sum(axis=1)
        )

    def fMeasureByLabel(self, beta: float = 1.0) -> list[float]:
        return _f_measure(np.array(self.precisionByLabel), np.array(self.recallByLabel), beta).tolist()

    @property
    def weightedPrecision(self) -> float:
        return self._weighted(self.precisionByLabel)

    @property
    def weightedRecall(self) -> float:
        return self._weighted(self.recallByLabel)

    weightedTruePositiveRate = weightedRecall

    @property
    def weightedFalsePositiveRate(self) -> float:
        return self._weighted(self.falsePositiveRateByLabel)

    def weightedFMeasure(self, beta: float = 1.0) -> float:
        return self._weighted(self.fMeasureByLabel(beta))

    @property
    def areaUnderROC(self) -> float:
        false_rate, true_rate = self._roc
        return float((np.diff(false_rate) * (true_rate[1:] + true_rate[:-1])).sum() / 2)

    @property
    def roc(self) -> DataFrame:
        return self._frame(**dict(zip(("FPR", "TPR"), self._roc, strict=True)))

    @property
    def pr(self) -> DataFrame:
        _, precision, recall, _ = self._by_threshold
        return self._frame(recall=np.append(0.0, recall), precision=np.append(precision[0], precision))

    @property
    def precisionByThreshold(self) -> DataFrame:
        return self._frame(threshold=self._by_threshold[0], precision=self._by_threshold[1])

    @property
    def recallByThreshold(self) -> DataFrame:
        return self._frame(threshold=self._by_threshold[0], recall=self._by_threshold[2])

    @property
    def fMeasureByThreshold(self) -> DataFrame:
        threshold, precision, recall, _ = self._by_threshold
        return self._frame(**{"threshold": threshold, "F-Measure": _f_measure(precision, recall, 1.0)})

    @cached_property
    def _confusion(self) -> np.ndarray:
        """The weight of each true class, by predicted class."""
        predictions = self._model.booster.class_labels.predictions.tolist()
        matrix = np.zeros((len(predictions), len(predictions)))
        for place, predicted, weight, _ in self._totals(columns.column(self.predictionCol), F.lit(0)):
            matrix[place, predictions.index(predicted)] = weight
        return matrix

    @cached_property
    def _by_threshold(self) -> tuple[np.ndarray, ...]:
        """Falling thresholds, with the precision, recall and false positive rate at each."""
        if self._model.numClasses != 2:
            raise InputError(
                f"ROC and precision-recall curves need two classes, not {self._model.numClasses}"
            )
        score = vector_to_array(columns.column(self.scoreCol))[1]
        totals = np.array(self._totals(F.floor(-score * _THRESHOLDS), score))
        buckets, at = np.unique(totals[:, 1], return_inverse=True)
        weights, thresholds = np.zeros((2, len(buckets))), np.ones(len(buckets))
        weights[totals[:, 0].astype(int), at] = totals[:, 2]
        np.minimum.at(thresholds, at, totals[:, 3])
        false, true = weights.cumsum(axis=1)
        return thresholds, true / (true + false), true / (true[-1] or 1.0), false / (false[-1] or 1.0)

    @property
    def _roc(self) -> tuple[np.ndarray, np.ndarray]:
        _, _, true_rate, false_rate = self._by_threshold
        return np.array([0.0, *false_rate, 1.0]), np.array([0.0, *true_rate, 1.0])

    @property
    def _occurring(self) -> np.ndarray:
        return self._confusion.sum(axis=1) > 0

    def _totals(self, key: Column, score: Column) -> list[tuple[int, float, float, float]]:
        """For each true class and key: the class's place, the key, the rows' weight and their least score."""
        scored, classes = self.predictions, self._model.classes
        inputs, _ = self._model._labelled_inputs(scored, self.weightCol)
        weight = inputs.get(WEIGHT, F.lit(1.0))
        is_bad = weight.isNull() | (weight < 0) | (weight >= np.inf)
        groups = scored.where(is_bad | (weight > 0)).groupBy(inputs[LABEL].alias("label"), key.alias("key"))
        rows = groups.agg(F.sum(weight), F.min(score), F.max(is_bad)).collect()
        if any(row[4] for row in rows):
            raise InputError(f"weight column {self.weightCol!r} has a null, negative or infinite value")
        if not rows:
            raise InputError("there are no rows to evaluate")
        for label in {row.label for row in rows}.difference(classes):
            raise InputError(
                f"label column {self.labelCol!r} has the value {label!r}, which is no class of the model"
            )
        return [(classes.index(row.label), row.key, row[2], row[3]) for row in rows]

    def _share(self, part: np.ndarray, whole: np.ndarray) -> list[float]:
        return (part / np.where(whole > 0, whole, 1.0))[self._occurring].tolist()

    def _weighted(self, by_label: list[float]) -> float:
        return float(np.average(by_label, weights=self._confusion.sum(axis=1)[self._occurring]))

    def _frame(self, **values: np.ndarray) -> DataFrame:
        rows = np.column_stack(list(values.values())).tolist()
        return self.predictions.sparkSession.createDataFrame(rows, list(values))


class ClassificationTrainingSummary(ClassificationSummary, TrainingSummary):
    """How the fit went, and the metrics on its rows."""

    def __init__(self, model: Any, data: DataFrame | None, fit: TrainingSummary) -> None:
        TrainingSummary.__init__(self, **fit.to_dict())
        super().__init__(model, data)

    def __getstate__(self) -> dict[str, Any]:
        """A DataFrame cannot leave its session."""
        return {name: value for name, value in vars(self).items() if name != "predictions"} | {"_data": None}


def _f_measure(precision: np.ndarray, recall: np.ndarray, beta: float) -> np.ndarray:
    below = beta * beta * precision + recall
    return (1 + beta * beta) * precision * recall / np.where(below > 0, below, 1.0)
