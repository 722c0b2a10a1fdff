"""Saving and loading, in the layout that Spark ML's pipelines expect: see docs/formats.md."""

import json
import time
from typing import Any, Self

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession

from sparkgb.core.booster import Booster
from sparkgb.core.errors import ModelFormatError
from sparkgb.core.model_format import open_document
from sparkgb.engines import files
from sparkgb.engines.cluster import context_of

FORMAT = "sparkgb-stage"
VERSION = 1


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


class _Writer(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:
        stage, spark, path = self._stage, self.sparkSession, str(path)
        state, booster = stage._saved_state()
        owner = next(kind for kind in type(stage).__mro__ if kind.__module__.startswith("sparkgb."))
        metadata = {
            "class": f"sparkgb.{owner.__name__}",
            "timestamp": round(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": stage.uid,
            **stage._saved_params(),
            "format": FORMAT,
            "version": VERSION,
            "hasBooster": booster is not None,
            "state": state,
        }
        folders = {"booster": booster.to_json()} if booster else {}
        folders["metadata"] = json.dumps(metadata, separators=(",", ":"))  # last, as it marks a whole save
        if context_of(spark) is None:
            if self.shouldOverwrite:
                files.remove(spark, path)
            for name, text in folders.items():
                files.write_folder(spark, f"{path}/{name}", text, overwrite=False)
            return
        target = files.Location(spark, path)
        if not self.shouldOverwrite and not target.is_vacant():
            raise FileExistsError(f"{path} already exists; use write().overwrite().save(path) to replace it")
        with files.staging_folder(target) as staging:
            for name, text in folders.items():
                files.write_folder(spark, f"{staging.uri}/stage/{name}", text, overwrite=False)
            files.move_into_place(staging / "stage", target)


class _Reader(MLReader):
    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        try:
            return self._load(str(path))
        except ModelFormatError as error:
            raise ModelFormatError(f"{path}: {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelFormatError(f"{path}: the saved metadata is damaged: {error!r}") from None

    def _load(self, path: str) -> Any:
        metadata = open_document(
            _read(self.sparkSession, path, "metadata"), FORMAT, VERSION, "estimator or model"
        )
        if metadata["class"] not in {f"sparkgb.{kind.__name__}" for kind in self._kind.__mro__}:
            raise ModelFormatError(f"this is a {metadata['class']}, not a {self._kind.__name__}")
        booster = (
            Booster.from_json(_read(self.sparkSession, path, "booster")) if metadata["hasBooster"] else None
        )
        stage = self._kind._from_saved(metadata["state"], booster)
        stage._resetUid(metadata["uid"])
        return stage._restore_params(metadata["defaultParamMap"], metadata["paramMap"])


def _read(spark: SparkSession, path: str, name: str) -> str:
    try:
        return "\n".join(files.read_lines(spark, path, name))
    except FileNotFoundError:
        raise ModelFormatError(f"there is no {name} folder, so this is not a whole sparkgb save") from None
