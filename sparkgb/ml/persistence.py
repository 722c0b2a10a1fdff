"""Saving and loading, in the layout that Spark ML's pipelines expect: see docs/formats.md."""

import time
from typing import Any, Self

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession

import sparkgb
from sparkgb.core.base.errors import ModelFormatError
from sparkgb.core.base.folders import Folder
from sparkgb.core.model import stage_format
from sparkgb.core.model.booster import Booster
from sparkgb.engines.spark import folders


class Saved(MLReadable, MLWritable):
    """A stage that is saved as JSON alone."""

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)

    @classmethod
    def load(cls, path: str) -> Self:
        return cls.read().load(path)

    def _saved_state(self) -> tuple[dict[str, Any], Booster | None]:
        """What there is to save beside the Params."""
        return {}, None

    @classmethod
    def _from_saved(cls, state: dict[str, Any], booster: Booster | None) -> Self:
        return cls()


def as_saved(stage: Any, spark_version: str) -> stage_format.Stage:
    state, booster = stage._saved_state()
    owner = next(kind for kind in type(stage).__mro__ if kind.__module__.startswith("sparkgb."))
    metadata = {
        "class": f"sparkgb.{owner.__name__}",
        "timestamp": round(time.time() * 1000),
        "sparkVersion": spark_version,
        "uid": stage.uid,
        **stage._saved_params(),
    }
    return stage_format.Stage(metadata, state, booster.to_json() if booster else None)


def load_stage(spark: SparkSession, path: str, kind: Any = None) -> Any:
    """The stage at `path`, as a `kind` or else as whichever of our classes saved it."""
    return read_stage(folders.for_saves(spark, path), path, kind)


def read_stage(folder: Folder, path: str, kind: Any = None) -> Any:
    try:
        metadata, state, booster = stage_format.read(folder)
        kind = kind or class_named(metadata["class"])
        if metadata["class"] not in {f"sparkgb.{base.__name__}" for base in kind.__mro__}:
            raise ModelFormatError(f"this is a {metadata['class']}, not a {kind.__name__}")
        stage = kind._from_saved(state, None if booster is None else Booster.from_json(booster))
        stage._resetUid(metadata["uid"])
        return stage._restore_params(metadata["defaultParamMap"], metadata["paramMap"])
    except ModelFormatError as error:
        raise ModelFormatError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ModelFormatError(f"{path}: the saved metadata is damaged: {error!r}") from None


def class_named(name: str) -> Any:
    kind = getattr(sparkgb, name.removeprefix("sparkgb."), None)
    if not (isinstance(kind, type) and issubclass(kind, Saved)):
        raise ModelFormatError(f"this is a {name}, which this release of sparkgb does not have")
    return kind


class _Writer(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:
        spark = self.sparkSession
        saved = as_saved(self._stage, spark.version)
        stage_format.write(folders.for_saves(spark, str(path)), saved, self.shouldOverwrite)


class _Reader(MLReader):
    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        return load_stage(self.sparkSession, str(path), self._kind)
