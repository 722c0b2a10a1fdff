"""Finds a saved model's stage on a local disk, without Spark."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.base.folders import Folder, LocalFolder
from sparkgb.core.model import stage_format
from sparkgb.core.model.stage_format import Stage


def local_path(path: str | os.PathLike[str]) -> Path:
    parts = urlsplit(os.fspath(path))
    found = Path(unquote(parts.path) if parts.scheme == "file" else path)
    if not found.exists():
        advice = "; only a local path opens without Spark, so copy it here first" if parts.scheme else ""
        raise FileNotFoundError(f"there is no saved model at {os.fspath(path)}{advice}")
    return found


def read_stage(path: Path) -> Stage:
    """What `model.save` wrote there, or the only stage of a saved pipeline, as `sparkgb train` writes one."""
    uids = stage_uids(LocalFolder(path))
    if uids is not None and len(uids) != 1:
        raise InputError(
            f"{path} is a pipeline of {len(uids)} stages, which needs Spark; "
            "the folder of its last stage opens by itself, and takes that stage's input"
        )
    if uids is not None and f"0_{uids[0]}" not in LocalFolder(path).names("stages"):
        raise ModelFormatError("the save is damaged: its stage is missing")
    stage = stage_format.read(LocalFolder(path if uids is None else path / "stages" / f"0_{uids[0]}"))
    if stage.booster is None:
        raise InputError(f"{path} holds a {stage.metadata['class']}, which has no single Booster")
    return stage


def stage_uids(folder: Folder, subfolder: str = "metadata") -> list[Any] | None:
    """Of the pipeline that was saved last, or None if there is none."""
    found = []
    for saved in documents(folder, subfolder):
        with suppress(KeyError, TypeError, ValueError):
            found.append((int(saved["timestamp"]), list(saved["paramMap"]["stageUids"])))
    return max(found, key=lambda pipeline: pipeline[0])[1] if found else None


def documents(folder: Folder, subfolder: str) -> list[dict[str, Any]]:
    """The JSON objects there, without any that a failed write cut short."""
    found = []
    for _, text in sorted(folder.read(subfolder).items()):
        with suppress(ValueError, RecursionError):
            found.append(json.loads(text))
    return [document for document in found if isinstance(document, dict)]
