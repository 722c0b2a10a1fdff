"""The folder that `sparkgb train` writes: a PipelineModel of one stage, with its metrics.

It is replaced in place, and `metadata` leads to a whole model at every step: see docs/formats.md.
"""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

from sparkgb.cli.locations import ServerLocation, locate
from sparkgb.core.base.errors import InputError
from sparkgb.core.base.folders import Folder, tidying
from sparkgb.core.model.saved import documents, stage_uids
from sparkgb.engines.spark import folders
from sparkgb.engines.spark.files import Location

METRICS_FILE = "metrics.json"

_PIPELINE = "pyspark.ml.pipeline.PipelineModel"
_OLD_METRICS = "metrics.previous.json"
_SCRATCH = re.compile(r"_incomplete-[0-9a-f]{12}")
_STAGE = re.compile(r"0_(GBT|RandomForest|AdaBoost)\w+_[0-9a-f]{12}")


def check_target(spark: SparkSession, path: str, overwrite: bool) -> None:
    """Refuse a path where saving would destroy something without leave."""
    target = locate(spark, path)
    if target.is_vacant() or _holds_only_leftovers(target):
        return
    if not _holds_only_a_model(target):
        raise InputError(f"{target} holds something other than a model, and is never replaced")
    if not overwrite:
        raise InputError(f"{target} already holds a model; pass --overwrite to replace it")


def check_writable(spark: SparkSession, path: str) -> None:
    """Write to the path in both ways that saving does, and leave it as it was."""
    target, scratch = locate(spark, path), _scratch_name()
    folder, is_new = folders.for_saves(spark, target.uri), not target.exists()
    if isinstance(target, ServerLocation) and not target.is_vacant():
        target.check_removable()
    try:
        folder.add(scratch, "{}")
        (target / f"{scratch}/{METRICS_FILE}").write_text("{}")
    except OSError as error:
        raise InputError(f"cannot write to {target}: {error.strerror or error}") from None
    finally:
        with suppress(Exception):
            folder.remove(scratch)
            if is_new and target.is_vacant():
                target.delete()


def save_model(spark: SparkSession, model: Any, path: str, metrics_text: str, overwrite: bool) -> None:
    """A failure leaves the old model or the new one, and never one of them with the other's metrics."""
    check_target(spark, path, overwrite)  # a fit takes long enough for someone else to have written here
    target, scratch = locate(spark, path), _scratch_name()
    folder, stage = folders.for_saves(spark, target.uri), f"stages/0_{model.uid}"
    old_metadata = [f"metadata/{name}" for name in folder.names("metadata")]
    old_rest = [f"stages/{name}" for name in folder.names("stages") if f"stages/{name}" != stage]
    old_rest += [_OLD_METRICS, f".{METRICS_FILE}.crc", *filter(_SCRATCH.fullmatch, folder.names())]

    (target / scratch).write_text(metrics_text)
    with _metrics_set_aside(target, folder, stage):
        model.write().session(spark).overwrite().save(f"{target.uri}/{stage}")
        line = _pipeline_metadata(spark, model.uid)
        folder.add("metadata", line)
        if line not in folder.read("metadata").values():
            raise OSError(f"what was written to {target} cannot be read back")
    for name in old_metadata:
        folder.remove(name)
    (target / scratch).move_to(target / METRICS_FILE)
    with tidying(target):
        for name in old_rest:
            folder.remove(name)


@contextmanager
def _metrics_set_aside(target: Location, folder: Folder, stage: str) -> Iterator[None]:
    """They come back after a failure, if the folder still opens as the model that they describe."""
    if not target.entry(METRICS_FILE).exists():
        yield
        return
    # A model with the old one's uid is saved over it, and counts from then on.
    is_in_place = [stage.removeprefix("stages/0_")] == stage_uids(folder)
    deciding = f"{stage}/metadata" if is_in_place else "metadata"
    before = documents(folder, deciding)
    try:
        folder.remove(_OLD_METRICS)
        target.entry(METRICS_FILE).move_to(target.entry(_OLD_METRICS))
        yield
    except BaseException:
        with suppress(Exception):
            if not target.entry(METRICS_FILE).exists() and documents(folder, deciding) == before:
                target.entry(_OLD_METRICS).move_to(target.entry(METRICS_FILE))
        raise


def _pipeline_metadata(spark: SparkSession, stage_uid: str) -> str:
    """PySpark's own writer cannot add this beside an older one, and would have an executor write it."""
    return json.dumps(
        {
            "class": _PIPELINE,
            "timestamp": round(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": f"PipelineModel_{uuid.uuid4().hex[:12]}",
            "paramMap": {"stageUids": [stage_uid], "language": "Python"},
            "defaultParamMap": {},
        }
    )


def _holds_only_a_model(target: Location) -> bool:
    if not target.is_folder() or _names(target) - {METRICS_FILE, _OLD_METRICS} != {"metadata", "stages"}:
        return False
    return any(name.startswith("part-00000") for name in (target / "metadata").names())


def _holds_only_leftovers(target: Location) -> bool:
    """What a first save leaves if it fails before its `metadata` is there."""
    if not target.is_folder():
        return False
    names = _names(target)
    expected = {"stages": _STAGE, "metadata": re.compile(r"\.?_.*")}
    return names <= expected.keys() and all(
        expected[name].fullmatch(inside) for name in names for inside in (target / name).names()
    )


def _names(target: Location) -> set[str]:
    names = {name for name in target.names() if not _SCRATCH.fullmatch(name)}
    return names - {".DS_Store", f".{METRICS_FILE}.crc"}


def _scratch_name() -> str:
    return f"_incomplete-{uuid.uuid4().hex[:12]}"
