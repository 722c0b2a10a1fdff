"""Each row's largest SHAP values, with their features' names and values. It runs in workers."""

import numpy as np
import pyarrow as pa

from sparkgb.core.data.features import Features
from sparkgb.core.data.spelling import spelt_values
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.shap import Explainer


def explained_score(booster: Booster, scores: np.ndarray) -> np.ndarray:
    """By row, the score that stands for it: that of its likeliest class, or of the quantile at the median."""
    if booster.classes and len(scores) > 1:
        return booster.readout.margins(scores).argmax(axis=0)
    return np.full(scores.shape[1], round(booster.readout.median_place))


def top_reasons(
    booster: Booster, explainer: Explainer, count: int, features: Features, offset: np.ndarray | None
) -> dict[str, pa.Array]:
    """A list for each row of its "features", their "values" and their "contributions", largest first."""
    parts = []
    for batch in explainer.batches(features, offset):
        own = batch[np.arange(len(batch)), explained_score(booster, batch.sum(axis=2).T), :-1]
        order = np.argsort(-np.abs(own), axis=1, kind="stable")[:, :count]
        parts.append((explainer.used[order], np.take_along_axis(own, order, axis=1)))
    top, contributions = map(np.concatenate, zip(*parts, strict=True))
    rows, places = np.nonzero(contributions)
    top, values = top[rows, places], np.empty(len(rows), object)
    distinct, names = np.unique(top, return_inverse=True)
    for feature in distinct.tolist():
        values[top == feature] = spelt_values(booster.schema, features, feature, rows[top == feature])
    flat = {
        "features": pa.array(map(booster.schema.name, distinct.tolist()), pa.string()).take(names),
        "values": pa.array(values, pa.string()),
        "contributions": pa.array(contributions[rows, places]),
    }
    ends = np.searchsorted(rows, np.arange(features.rows + 1)).astype(np.int32)
    return {name: pa.ListArray.from_arrays(ends, own) for name, own in flat.items()}
