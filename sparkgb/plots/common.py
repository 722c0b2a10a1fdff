"""What the plots share: their figures, their words and their samples."""

from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputError
from sparkgb.core.data import tables
from sparkgb.core.data.classes import Label
from sparkgb.core.data.features import Features
from sparkgb.core.data.raw_blocks import read_features
from sparkgb.core.model.booster import RANKING, SURVIVAL, Booster
from sparkgb.ml.model import TreeModel, selected
from sparkgb.ml.views import score_names


def new_figure(height: float, width: float = 7) -> tuple[Figure, Axes]:
    figure, axes = plt.subplots(figsize=(width, height), layout="constrained")
    plt.close(figure)  # a notebook shows the result of a cell, and would show an open figure a second time
    return figure, axes


def text(words: str, longest: int = 40) -> str:
    """Between two dollar signs, matplotlib would read a user's text as a formula."""
    return (words if len(words) <= longest else words[: longest - 3] + "...").replace("$", r"\$")


def place_of(booster: Booster, label: Label | None) -> int:
    """Among the classes or quantiles that have scores. The usual one is the last class, or the median."""
    classes = booster.class_labels
    known = [classes.labels[place] for place in classes.present] if classes else booster.readout.levels
    if label is None:
        return len(known) - 1 if classes else round(booster.readout.median_place)
    if label not in known and label not in score_names(booster):
        raise InputError(f"label {label!r} is not one of the model's {'classes' if classes else 'quantiles'}")
    return list(known).index(label) if label in known else score_names(booster).index(str(label))


def predicted(model: TreeModel, place: int) -> str:
    """What the model predicts, such as "price" or "probability that late is True"."""
    booster, label = model.booster, text(model.getLabelCol(), 24)
    if booster.classes:
        return f"probability that {label} is {text(score_names(booster)[place], 24)}"
    if booster.readout.levels:
        return f"{score_names(booster)[place]} quantile of {label}"
    return {RANKING: "ranking score", SURVIVAL: f"median {label}"}.get(booster.task, label)


def score_unit(model: TreeModel, place: int) -> str:
    """What its raw scores are, such as "log of price" or "log-odds that late is True"."""
    booster, words = model.booster, predicted(model, place)
    if booster.classes:
        scale = {"logit": "log-odds", "softmax": "logit"}.get(booster.link, "probability")
        words = words.replace("probability", scale, 1)
    else:
        words = {"log": "log of ", "logit": "log-odds of "}.get(booster.link, "") + words
    return words + ", before calibration" * bool(booster.calibration)


def sample(model: TreeModel, data: Any, rows: int) -> Features:
    """Which is the caller's to change."""
    schema = model.booster.schema
    if hasattr(data, "sparkSession"):
        inputs, source = model._inputs(data, with_offset=False)
        if found := selected(data, inputs).orderBy(F.rand(0)).limit(rows).collect():
            types = {"size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
            columns = {name: pa.array([row[name] for row in found], types.get(name)) for name in inputs}
            return read_features(columns, source)
    elif (features := tables.read(tables.with_names(data, schema), schema).features).rows:
        return features.take(np.random.default_rng(0).permutation(features.rows)[:rows])
    raise InputError("data has no rows")
