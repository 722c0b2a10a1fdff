"""What MLflow loads to serve a model."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

from sparkgb.core.data.schema import BOOLEAN, TEXT
from sparkgb.core.model import saved
from sparkgb.core.model.booster import of_stage
from sparkgb.core.model.stage_format import Stage
from sparkgb.ml.outputs import class_outputs


class Served:
    """A saved stage's `transform`, from a pandas DataFrame to one with a column for each number."""

    def __init__(self, stage: Stage) -> None:
        self._booster = of_stage(stage)
        self._params = stage.metadata["defaultParamMap"] | stage.metadata["paramMap"]

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        booster, readout, asked = self._booster, self._booster.readout, self._params
        if booster.schema.kinds is None and hasattr(model_input, "rename"):
            model_input = model_input.rename(columns={asked["featuresCol"]: "features"})
        scores = booster.scores(model_input)
        scores = np.reshape(scores, (-1, len(booster.start))).T
        if booster.classes:
            found = class_outputs(booster, scores, booster.rounds, asked.get("thresholds"))
            values = [found["prediction"], *found["probability"].T]
        else:
            values = [readout.values(scores)]
            values += [*readout.quantiles(scores, self._levels)] if self._levels else []
            values += [*readout.survival(scores, np.array(self._times)[:, None])] if self._times else []
        return pd.DataFrame(dict(zip(self._outputs, values, strict=True)))

    def signature(self) -> ModelSignature:
        """Numbers and times may be of any type, as MLflow would refuse an int64 for a double, or any zone."""
        schema, offset = self._booster.schema, self._booster.offset_column
        kinds = dict(zip(schema.names or (), schema.kinds, strict=True)) if schema.kinds else {}
        inputs = (kinds or {self._params["featuresCol"]: ""}) | ({offset: ""} if offset else {})
        types = {TEXT: "string", BOOLEAN: "boolean"}
        return ModelSignature(
            Schema([ColSpec(types.get(kind) or AnyType(), name) for name, kind in inputs.items()]),
            Schema([ColSpec("double", name) for name in self._outputs]),
        )

    @property
    def _levels(self) -> list[float]:
        if self._booster.readout.is_survival:
            return self._params["quantileProbabilities"] if self._params["quantilesCol"] else []
        return self._booster.loss.get("probabilities", [])

    @property
    def _times(self) -> list[float]:
        return self._params.get("survivalTimes", [])

    @property
    def _outputs(self) -> list[str]:
        counts = {
            "probability": self._booster.classes or (),
            "quantile": self._levels,
            "survival": self._times,
        }
        return [
            "prediction",
            *(f"{name}_{place}" for name, own in counts.items() for place in range(len(own))),
        ]


def _load_pyfunc(path: str) -> Served:
    return Served(saved.read_stage(Path(path)))
