"""The three importers: see docs/import.md. None of them imports the library whose model it reads."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.ml.param import Params
from pyspark.sql import DataFrame

from sparkgb.core.base.errors import InputError
from sparkgb.core.data.classes import Label
from sparkgb.core.data.schema import NUMBER, Problem
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.importing import lightgbm_text, xgboost_json
from sparkgb.core.model.importing.assembly import refusal
from sparkgb.ml.estimators.kinds import model_of
from sparkgb.ml.importing import mllib
from sparkgb.ml.model import TreeModel

_COLUMNS = ("featuresCol", "labelCol", "weightCol", "predictionCol", "probabilityCol", "rawPredictionCol")
# Our name for each Param that is taken over from a Spark model.
_PARAMS = {name: name for name in (*_COLUMNS, "leafCol", "thresholds")} | {
    "pred_contrib_col": "contributionsCol",
    "qid_col": "groupCol",
}


def from_mllib(model: Any, dataset: DataFrame | None = None) -> Any:
    """From a GBT, random forest or decision tree model of pyspark.ml, or the path of a saved one.

    MLlib's models do not keep the names of features and categories. They are taken from the ML metadata of
    `dataset`, which must then be assembled as the training rows were.
    """
    source, booster = mllib.read(model, dataset)
    return _model_of(booster, source)


def from_xgboost(booster: Any, missing: float | None = None) -> Any:
    """From a Booster, a scikit-learn wrapper, a model of xgboost.spark, or a model file's path or contents.

    `missing` is a number that counts as missing beside NaN. Only the wrappers know theirs.
    """
    on_spark = booster if isinstance(booster, Params) else None
    held = getattr(booster, "_xgb_sklearn_model", booster)
    wrapper = None
    if hasattr(held, "get_booster"):
        _check_fitted(held)
        wrapper = "classifier" if hasattr(held, "predict_proba") else "regressor"
        missing = held.missing if missing is None else missing
        held = held.get_booster()
    if on_spark is not None and (rounds := _value_of(on_spark, "iteration_range")) and rounds[1]:
        held = held[rounds[0] : rounds[1]]
    if hasattr(held, "save_raw"):
        data, step_size = bytes(held.save_raw("json")), xgboost_json.step_size_in(held.save_config())
    else:
        data, step_size = _contents(held, "from_xgboost"), 0.0
    found = xgboost_json.read(data, math.nan if missing is None else float(missing), wrapper, step_size)
    return _model_of(found if on_spark is None else _with_columns_of(on_spark, found), on_spark)


def from_lightgbm(booster: Any, pandasCategories: Sequence[str] | None = None) -> Any:
    """From a Booster, a scikit-learn wrapper, or a model file's path or contents.

    `pandasCategories` names the training columns whose dtype was category. It is needed only if those were
    not just the categorical features, as with an ordered category.
    """
    is_classifier, labels = None, None
    if hasattr(type(booster), "booster_"):
        _check_fitted(booster)
        is_classifier = hasattr(booster, "predict_proba")
        labels = _labels(booster.classes_) if is_classifier else None
        booster = booster.booster_
    # The text ends at the best iteration, as predictions do.
    held = booster.model_to_string() if hasattr(booster, "model_to_string") else booster
    found = lightgbm_text.read(_contents(held, "from_lightgbm"), pandasCategories, is_classifier, labels)
    return _model_of(found)


def _check_fitted(wrapper: Any) -> None:
    if not getattr(wrapper, "__sklearn_is_fitted__", lambda: True)():
        raise InputError(f"this {type(wrapper).__name__} has not been fitted")


def _contents(file: Any, function: str) -> bytes:
    if isinstance(file, bytes | bytearray):
        return bytes(file)
    if isinstance(file, str) and ("\n" in file or file.startswith("{")):
        return file.encode()
    if isinstance(file, str | os.PathLike):
        return Path(file).read_bytes()
    raise TypeError(f"{function} takes a model, or its file's path or contents, not a {type(file).__name__}")


def _labels(classes: np.ndarray) -> list[Label]:
    labels = classes.tolist()
    if len(labels) < 2:
        raise refusal("a classifier that has seen only one class")
    if all(isinstance(label, str | bool) for label in labels):
        return labels
    if not all(isinstance(label, int | float) and float(label) == label for label in labels):
        raise refusal("classes that are not text, booleans or numbers that a double holds")
    return list(map(float, labels))


def _value_of(source: Params, name: str) -> Any:
    return source.getOrDefault(name) if source.hasParam(name) and source.isDefined(name) else None


def _with_columns_of(source: Params, booster: Booster) -> Booster:
    """xgboost.spark reads a vector by position, whatever the Booster calls its slots."""
    names = tuple(_value_of(source, "features_cols") or ())
    schema = replace(booster.schema, names=names or None, kinds=(NUMBER,) * len(names) or None)
    if not (offset := _value_of(source, "base_margin_col")):
        return replace(booster, schema=schema)
    if len(booster.start) > 1:
        raise refusal("a base_margin_col for several classes or quantiles")
    # A base margin takes the place of the base score.
    return replace(booster, schema=schema, start=(0.0,), problem=Problem(offset))


def _model_of(booster: Booster, source: Params | None = None) -> TreeModel:
    model = model_of(booster)
    for theirs, ours in _PARAMS.items():
        value = None if source is None else _value_of(source, theirs)
        is_unread = ours == "featuresCol" and booster.schema.kinds
        if value is not None and model.hasParam(ours) and value != model._optional(ours) and not is_unread:
            model._set(**{ours: value})
    return model
