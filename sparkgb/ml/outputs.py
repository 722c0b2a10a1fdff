"""What a model computes from Arrow columns. It runs in workers, and so leaves pyspark.ml alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sparkgb.core.base.packing import Arrays
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.data.features import Features, Text
from sparkgb.core.data.raw_blocks import Source, finite, read_features, read_label, read_raw_blocks
from sparkgb.core.data.roles import LABEL, OFFSET, Targets
from sparkgb.core.grow.gradients import Terms
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.readout import Readout
from sparkgb.core.model.shap import Explainer
from sparkgb.ml.explaining.reasons import top_reasons

Columns = dict[str, pa.Array]

ABSENT_CLASS = -1000.0  # the raw prediction of a class that no training row has


def class_outputs(
    booster: Booster, scores: np.ndarray, rounds: int, thresholds: list[float] | None
) -> Arrays:
    """By row: the predicted class's "place", its "prediction", and all classes' "probability" and "raw"."""
    classes, readout = booster.class_labels, booster.readout
    assert classes is not None
    margins, probability = readout.margins(scores), classes.spread(readout.probabilities(scores), 0.0)
    place = np.array(classes.present)[margins.argmax(axis=0)]
    if thresholds is not None:
        with np.errstate(divide="ignore", invalid="ignore"):
            place = np.where(probability > 0, probability / thresholds, 0.0).argmax(axis=1)
    are_votes = booster.link == "shares" and not booster.calibration
    raw = classes.spread(margins * rounds, 0.0) if are_votes else classes.spread(margins, ABSENT_CLASS)
    return {"place": place, "prediction": classes.predictions[place], "probability": probability, "raw": raw}


@dataclass(frozen=True)
class PredictionError(Objective):
    """The squared or absolute error of a regressor's predictions, whatever it was trained on."""

    readout: Readout
    power: int

    def evaluate(self, targets: Targets, scores: np.ndarray) -> Terms:
        errors = np.abs(self.readout.values(scores) - targets.label) ** self.power
        return errors, np.zeros(scores.shape), None  # it is only ever evaluated


class Outputs:
    """Each method turns a batch of the columns that `source` describes into named result columns."""

    def __init__(self, booster: Booster, source: Source) -> None:
        self._booster = replace(booster, trees=(), statistics=None)  # the predictor has those
        self._rounds, self._per_round = booster.rounds, booster.trees_per_round
        self._predictor, self._source = booster.predictor, source

    def scores(self, columns: Columns) -> Columns:
        return {"values": _to_arrow(self._predictor.scores(*self._read(columns)).T)}

    def values(self, levels: Sequence[float], times: Sequence[float], columns: Columns) -> Columns:
        """The "prediction" of a model without classes, with any "quantiles" and chances of "survival"."""
        scores, readout = self._predictor.scores(*self._read(columns)), self._booster.readout
        found = {"prediction": readout.values(scores)}
        if levels:
            found["quantiles"] = readout.quantiles(scores, levels).T
        if times:
            found["survival"] = readout.survival(scores, np.array(times)[:, None]).T
        return {name: _to_arrow(values) for name, values in found.items()}

    def predictions(self, thresholds: list[float] | None, columns: Columns) -> Columns:
        scores = self._predictor.scores(*self._read(columns))
        found = class_outputs(self._booster, scores, self._rounds, thresholds)
        return {name: _to_arrow(values) for name, values in found.items()}

    def leaves(self, numbers: np.ndarray, columns: Columns) -> Columns:
        return {"values": _to_arrow(numbers[self._predictor.leaves(self._read(columns)[0]).T])}

    def contributions(self, explainer: Explainer, as_sparse: bool, columns: Columns) -> Columns:
        """Each score's features and then its bias, one score after another."""
        width = self._booster.schema.width + 1
        places = np.arange(len(self._booster.start))[:, None] * width + np.append(explainer.used, width - 1)
        parts = []
        for batch in explainer.batches(*self._read(columns)):
            batch = batch.reshape(len(batch), -1)
            if as_sparse:
                ends = np.cumsum([0, *np.count_nonzero(batch, axis=1)]).astype(np.int32)
                indices = places.reshape(-1)[np.nonzero(batch)[1]].astype(np.int32)
                lists = [pa.ListArray.from_arrays(ends, flat) for flat in (indices, batch[batch != 0])]
                parts.append([pa.array(np.full(len(batch), places.max() + 1)), *lists])
            else:
                dense = np.zeros((len(batch), places.max() + 1))
                dense[:, places.reshape(-1)] = batch
                parts.append([_to_arrow(dense)])
        names = ("size", "indices", "values") if as_sparse else ("values",)
        return {
            name: pa.concat_arrays(list(part))
            for name, part in zip(names, zip(*parts, strict=True), strict=True)
        }

    def reasons(self, explainer: Explainer, count: int, columns: Columns) -> Columns:
        return top_reasons(self._booster, explainer, count, *self._read(columns))

    def residuals(self, loss: Objective, columns: Columns) -> Columns:
        label = self._encoded(read_label(columns, self._source))
        residuals = 0.0 - loss.evaluate(Targets(label), self._predictor.scores(*self._read(columns)))[1]
        if (classes := self._booster.class_labels) and self._booster.link == "softmax":
            return {"values": _to_arrow(classes.spread(residuals, 0.0))}
        return {"values": _to_arrow(residuals.T if len(residuals) > 1 else residuals[0])}

    def losses_by_round(self, loss: Objective, batches: Iterable[pa.RecordBatch]) -> Iterator[Arrays]:
        losses, total = np.zeros(self._rounds), np.zeros(1)
        per_round = self._per_round
        for raw in read_raw_blocks(batches, self._source):
            label = self._encoded(raw.label)
            weight = np.ones(len(label)) if raw.weight is None else raw.weight
            scores = self._predictor.scores(raw.features, raw.offset, trees=range(0))
            for first_row, matrix in self._predictor.matrices(raw.features):
                rows = slice(first_row, first_row + matrix.shape[1])
                for done in range(self._rounds):
                    self._predictor.add_trees(
                        matrix, first_row, range(done * per_round, (done + 1) * per_round), scores
                    )
                    losses[done] += (
                        loss.evaluate(Targets(label[rows]), scores[:, rows])[0] * weight[rows]
                    ).sum()
            total += weight.sum()
        yield {"losses": losses, "weight": total}

    def _read(self, columns: Columns) -> tuple[Features, np.ndarray | None]:
        offset = finite(columns, OFFSET, self._source) if OFFSET in columns else None
        return read_features(columns, self._source), offset

    def _encoded(self, label: np.ndarray | Text) -> np.ndarray:
        if not isinstance(label, Text):
            return label
        assert self._booster.class_labels is not None
        return self._booster.class_labels.of_rows(label, self._source.names[LABEL])


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values)
    ends = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(ends, pa.array(values.reshape(-1)))
